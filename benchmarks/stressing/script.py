"""Is watched by the stress, and logs the length of each of its passes."""

import random
import sys
import time
from pathlib import Path

with Path(sys.argv[1]).open("w", buffering=1) as log:
    while True:
        length_ms = random.uniform(1, 4)
        time.sleep(length_ms / 1e3)
        print(length_ms, file=log)
