"""Search for the inputs that come closest to each error bound.

    python -m tests.kernels.search [--seconds S] [--seed N] [NAME ...]

It prints entries for `WORST` in test_bounds.py, and exits with 1 if a bound is broken.
"""

import argparse
import sys
import time
from random import Random

from tests.kernels.bounds import BOUNDS


def search(bound, seconds, random):
    first = bound.draw(random)
    worst = bound.fraction(first), first  # compiles, which is not timed
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        inputs = bound.draw(random)
        worst = max(worst, (bound.fraction(inputs), inputs))
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BOUNDS))
    parser.add_argument("--seconds", type=float, default=60, help="for each bound")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.names) - set(BOUNDS):
        parser.error(f"no bound is named {', '.join(sorted(unknown))}")
    broken = False
    for name in args.names or BOUNDS:
        fraction, inputs = search(BOUNDS[name], args.seconds, Random(args.seed))
        text = " ".join(x.hex() for x in inputs)
        print(f'    "{name}": ({fraction:.3g}, "{text}"),', flush=True)
        broken |= fraction > 1
    return int(broken)


if __name__ == "__main__":
    sys.exit(main())
