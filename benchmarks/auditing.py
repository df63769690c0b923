"""The time and memory of default audits, and false alarms over many seeds.

Run `python -m benchmarks.auditing` from the repository's root. `--seeds 2` shortens it.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]
AUDIT = """
import resource, sys, time
from exactloss import audit
audit(sys.argv[1], takes="logits")
print(time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def report(work: str, figure: str, target: str) -> None:
    print(f"{work:<38}{figure:<36}target {target}", flush=True)


def time_audit(name: str, target: str) -> None:
    """As a whole process, imports included."""
    seconds, peak = subprocess.check_output([sys.executable, "-c", AUDIT, target], cwd=ROOT).split()
    gigabytes = int(peak) / (1e9 if sys.platform == "darwin" else 1e6)
    report(name, f"{float(seconds):.1f} s of CPU, {gigabytes:.2f} GB", "about 10 s, under 2 GB")


def time_vectors() -> None:
    def timed(*arguments: object) -> None:
        start = time.perf_counter()
        run = subprocess.run([sys.executable, "-m", "exactloss", *arguments], capture_output=True)
        assert run.returncode in (0, 1), run.stderr
        report(f"exactloss {arguments[0]}", f"{time.perf_counter() - start:.1f} s", "none")

    with tempfile.TemporaryDirectory() as folder:
        cases, program, results = (Path(folder, name) for name in ("cases", "loss", "results"))
        timed("vectors", cases, "--takes", "logits")
        source = ROOT / "tests" / "auditing" / "loss.c"
        subprocess.run(["cc", "-O2", source, "-o", program, "-lm"], check=True)
        results.write_bytes(subprocess.check_output([program, cases]))
        timed("grade", cases, results)


def false_alarms(seeds: int) -> None:
    from tests.auditing.zoo import SOUND, by_cases, run

    alarms, worst = 0, 0.0
    for seed in range(seeds):
        for name in by_cases(SOUND):
            result = run(name, seed=seed)
            worst = max(worst, *(regime.excess for regime in result.regimes.values()))
            if not result.passed:
                alarms += 1
                print(f"false alarm on {name!r}, seed {seed}: {result.findings}")
    figure = f"{alarms}; worst error {worst:.2f} of its bound"
    report(f"false alarms, {len(SOUND)} losses × {seeds} seeds", figure, "0")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = parser.parse_args().seeds
    time_audit("a NumPy loss", "tests.auditing.zoo:textbook")
    if find_spec("torch"):
        time_audit("torch, with options and gradients", "torch")
    if shutil.which("cc"):
        time_vectors()
    if seeds:
        false_alarms(seeds)


if __name__ == "__main__":
    main()
