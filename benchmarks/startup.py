"""What a new process pays before its first answer. Run `python -m benchmarks.startup`."""

import os
import subprocess
import sys
import tempfile
import time

SETUP = """
import numpy as np, exactloss as el
rng = np.random.default_rng()
y, p, z = rng.integers(2, size=10**5), rng.random(10**5), rng.standard_normal((10**5, 4), "f4")
"""
JOBS = {
    "`import exactloss`": "import exactloss",
    "`exactloss --help`": "from exactloss.cli.main import main; main(['--help'])",
    "`log_loss`, 100 rows": SETUP + "float(el.log_loss(y[:100], p[:100]))",
    "`log_loss`, 100,000 rows": SETUP + "float(el.log_loss(y, p))",
    "`sigmoid_cross_entropy`, 100,000 rows": SETUP + "float(el.sigmoid_cross_entropy(p, y))",
    "`softmax_cross_entropy`, 100,000 rows": SETUP + "float(el.softmax_cross_entropy(z, y))",
    "its gradient": SETUP + "el.softmax_cross_entropy_grad(z, y)",
}


def process_seconds(code, cache):
    start = time.perf_counter()
    environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    print("| Whole process | First ever, compiling | After that |\n|---|---|---|")
    for name, code in JOBS.items():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (process_seconds(code, cache) for _ in range(4))
        print(f"| {name} | {first:.2f} s | {min(later):.2f} s |", flush=True)


if __name__ == "__main__":
    main()
