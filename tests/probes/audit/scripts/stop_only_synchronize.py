import time

import torch
from workload import model, print_reference, x

for _ in range(20):
    model(x)
    model(x)
    start = time.monotonic()
    y = model(x)
    torch.cuda.synchronize()
    elapsed = time.monotonic() - start
print_reference()
