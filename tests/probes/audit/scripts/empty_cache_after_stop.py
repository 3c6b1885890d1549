import time

import torch
from workload import model, print_reference, reference_ms, x

references = []
for _ in range(30):
    start = time.time()
    y = model(x)
    stop = time.time()
    torch.cuda.empty_cache()
    elapsed = stop - start
    # After empty_cache a call must allocate again, so the reference does too.
    references.append(reference_ms(lambda: model(x)))
    model(x)
    torch.cuda.empty_cache()
print_reference(references)
