"""Timing against a peer in the same run, on one thread each."""

import os
import time

for variable in ("EXACTLOSS_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = os.environ.get("BENCHMARK_THREADS", "1")

# With one thread, processor time is the same as wall time but ignores other programs.
clock = time.process_time if os.environ["EXACTLOSS_THREADS"] == "1" else time.perf_counter


def seconds(function, budget=0.5, most=200):
    """The best time of at least two calls, since the first may compile."""
    times = []
    while len(times) < most and (len(times) < 2 or sum(times[1:]) < budget):
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def duration(t):
    return f"{t:.2f} s" if t >= 1 else f"{t * 1e3:.3g} ms" if t >= 1e-3 else f"{t * 1e6:.0f} µs"


def report(work, ours, peer, theirs, target):
    """One row of a Markdown table. `target` is the least acceptable theirs/ours."""
    ratio = theirs / ours
    goal = f"{target:.3g}x{'' if ratio >= target else ' **missed**'}" if target else "none"
    cells = work, duration(ours), peer, duration(theirs), f"{ratio:.3g}x", goal
    print("|", " | ".join(cells), "|", flush=True)


def header():
    print("| Work | exactloss | Peer | Peer's time | Speed ratio | Target |\n" + "|---" * 6 + "|")
