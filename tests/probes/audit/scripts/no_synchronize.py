import time

from workload import model, print_reference, x

for _ in range(40):
    start = time.time()
    y = model(x)
    elapsed = time.time() - start
print_reference()
