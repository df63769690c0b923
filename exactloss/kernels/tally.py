"""A 16-bit format has only 65,536 values, so a wide row is better counted than evaluated."""

import numpy as np

from exactloss.kernels.compiler import Array, frozen, kernel
from exactloss.kernels.scans import operand, widen

# Counting wins from these widths. Typical rows hold 3,000 distinct bfloat16s or 20,000 float16s.
_COUNT_FROM = {"bfloat16": 2**14, "float16": 2**17}
_VALUES = 2**16
_CODES = np.arange(_VALUES, dtype=np.uint16)
_RUN = 64


def worth_counting(z: Array) -> bool:
    return z.itemsize == 2 and _COUNT_FROM[z.dtype.name] <= z.shape[1] < 2**32  # a bin's range


@kernel
def _tally(z: Array, top: Array, every: Array, values: Array, counts: Array) -> int:
    """Write each row's distinct values and their counts at its start. Returns the most in a row."""
    bins, found = np.zeros(_VALUES, np.uint32), np.zeros(len(z), np.int64)
    most = 0
    for row in range(len(z)):
        for column in range(z.shape[1]):
            bins[np.uint16(z[row, column])] += np.uint32(1)
        skipped, n = False, 0
        for run in range(_VALUES // _RUN):
            used = np.uint32(0)
            for j in range(_RUN):
                used |= bins[run * _RUN + j]
            if not used:
                continue
            for code in range(run * _RUN, (run + 1) * _RUN):
                count = np.int64(bins[code])
                if count:
                    value = widen(every[code])
                    bins[code], values[row, n] = 0, value
                    is_first_top = value == top[row, 0] and not skipped  # both zeros can be
                    counts[row, n] = count - is_first_top
                    skipped |= is_first_top
                    n += 1
        found[row], most = n, max(most, n)
    for row in range(len(z)):
        for j in range(found[row], most):
            values[row, j], counts[row, j] = -np.inf, 0.0
    return most


def tally(z: Array, top: Array) -> tuple[Array, Array]:
    """Each row's distinct values and their counts, less one maximum. Padding has the count 0."""
    z = operand(z)
    values, counts = np.empty((2, len(z), min(z.shape[1], _VALUES)))
    most = _tally(z, frozen(top), _CODES.view(z.dtype), values, counts)
    return values[:, :most], counts[:, :most]
