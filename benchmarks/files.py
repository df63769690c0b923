"""`score` and `compare` as whole processes, beside pandas with scikit-learn; and peak memory.

Run `python -m benchmarks.files`. It needs 4 GB of temporary disk space, or a tenth with --quick.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

PEER = """
import sys
import pandas
from sklearn.metrics import log_loss
for table in map(pandas.read_csv, sys.argv[1:]):
    print(log_loss(table["label"], table["prob"]))
"""
# A child starts with its parent's peak memory on record, so a small parent stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
EXACTLOSS = [sys.executable, "-m", "exactloss"]
VOCABULARY = 128_256


def seconds(command: Sequence[object]) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def peak_megabytes(command: Sequence[object]) -> float:
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, command)])
    return int(printed) / (1e6 if sys.platform == "darwin" else 1e3)


def report(work: str, figure: str, target: str, met: bool) -> None:
    print(f"{work:<34}{figure:<42}target {target:<14}{'met' if met else 'MISSED'}", flush=True)


def race(work: str, command: str, paths: Sequence[Path], target: int) -> float:
    both = [*EXACTLOSS, command, *paths], [sys.executable, "-c", PEER, *paths]
    ours, peer = np.min([[seconds(each) for each in both] for _ in range(3)], axis=0)
    figure = f"{peer / ours:.1f}x ({ours:.2f} s against {peer:.2f} s)"
    report(work, figure, f"{target}x", peer / ours >= target)
    return ours


def time_csv(folder: Path, rng: np.random.Generator, sizes: Sequence[int]) -> None:
    paths, times = [folder / "first.csv", folder / "second.csv"], {}
    for rows in sizes:
        labels = rng.integers(2, size=rows)
        for path in paths:
            pl.DataFrame({"label": labels, "prob": rng.random(rows)}).write_csv(path)
        target = {2_000: 3, 10_000_000: 2}.get(rows, 1)
        times[rows] = race(f"score, {rows:,} rows", "score", paths[:1], target)
        race(f"compare, 2 × {rows:,} rows", "compare", paths, 1)
    growth = times[sizes[-1]] / times[sizes[-1] // 10]
    report("ten times the rows", f"{growth:.1f} times the time", "at most 10", growth <= 10)


def write_header(file: BinaryIO, suffix: str, rows: int) -> None:
    if suffix == ".npy":
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, VOCABULARY)}
        np.lib.format.write_array_header_1_0(file, header)
    else:
        ends = [0, 4 * rows * VOCABULARY]
        tensor = {"dtype": "F32", "shape": [rows, VOCABULARY], "data_offsets": ends}
        text = json.dumps({"logits": tensor}).encode()
        file.write(len(text).to_bytes(8, "little") + text)


def measure_logits(folder: Path, rng: np.random.Generator, blocks: int) -> None:
    block = rng.standard_normal((256, VOCABULARY), np.float32) * 3
    np.save(labels := folder / "labels.npy", rng.integers(0, VOCABULARY, blocks * len(block)))
    for suffix in (".npy", ".safetensors"):
        with (path := folder / f"logits{suffix}").open("wb") as file:
            write_header(file, suffix, blocks * len(block))
            for _ in range(blocks):
                file.write(block.data)
        start = time.perf_counter()
        peak = peak_megabytes([*EXACTLOSS, "score", path, "--truth", labels, "--takes", "logits"])
        figure = f"{peak:.0f} MB at the peak, in {time.perf_counter() - start:.1f} s"
        report(
            f"{os.path.getsize(path) / 1e9:.1f} GB of {suffix}", figure, "under 1 GB", peak < 1e3
        )
        path.unlink()


def main(quick: bool = False) -> None:
    rng = np.random.default_rng()
    sizes = [2_000, 10_000, 30_000, 100_000, 1_000_000] + [10_000_000] * (not quick)
    with tempfile.TemporaryDirectory() as folder:
        time_csv(Path(folder), rng, sizes)
        measure_logits(Path(folder), rng, 3 if quick else 31)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the largest files")
    main(parser.parse_args().quick)
