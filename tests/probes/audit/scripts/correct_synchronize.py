import time

import torch
from workload import model, print_reference, x

for _ in range(30):
    torch.cuda.synchronize()
    start = time.perf_counter()
    y = model(x)
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
print_reference()
