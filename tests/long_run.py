"""Compare with MPFR on many more seeded cases than the test suite does.

Run `python -m tests.long_run [ROWS] [SEED]`. A case is one row of a random problem from
`tests/cases.py`. Its loss and gradient are compared, and so is its problem's total, in every format
and mode. Problems take turns on the compiled path and on Arb's.
"""

import sys
from collections import Counter

import numpy as np

from exactloss import kernels
from tests import cases


def main(rows=1_000_000, seed=0):
    counts = Counter()
    while counts["rows"] < rows:
        rng = np.random.default_rng([seed, counts["problems"]])
        compiled = counts["problems"] % 3 > 0
        kernels.wanted = lambda work, compiled=compiled: compiled and work > 0
        kernels.loaded = lambda compiled=compiled: compiled
        kind, size = cases.pick(rng, list(cases.MAKERS)), int(2 ** rng.uniform(0, 8.3))
        try:
            compared = cases.check_case(rng, cases.MAKERS[kind](rng, size))
        except Exception:
            print(f"problem {counts['problems']} of seed {seed} failed")
            raise
        counts.update(problems=1, rows=size, roundings=compared)
    print("no mismatch in", ", ".join(f"{count:,} {name}" for name, count in counts.items()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
