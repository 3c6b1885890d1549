import time

from workload import model, print_reference, reference_ms, x

references = []
for _ in range(60):
    y = model(x)
    start = time.perf_counter()
    y.cpu()
    elapsed = time.perf_counter() - start
    references.append(reference_ms(model(x).cpu))
print_reference(references)
