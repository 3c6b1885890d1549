import time

from workload import copy_ms, model, print_reference, x

references = []
for _ in range(60):
    y = model(x)
    start = time.perf_counter()
    y.cpu()
    elapsed = time.perf_counter() - start
    references.append(copy_ms(model(x)))
print_reference(references)
