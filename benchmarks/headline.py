"""The headline speeds: the correctly rounded float64, validation included.

Run `python -m benchmarks.headline [probabilities] [logits]`.
"""

import sys
import tracemalloc

from benchmarks.timing import header, report, seconds  # isort: skip (it sets the thread counts)

import flint
import numpy as np
import torch
from sklearn import metrics
from torch.nn import functional

import exactloss as el


def extra_memory(work, function, *arrays):
    tracemalloc.start()
    result = function()
    peak = tracemalloc.get_traced_memory()[1] - getattr(result, "nbytes", 0)
    tracemalloc.stop()
    return f"{work}: extra memory is {peak / sum(a.nbytes for a in arrays):.1%} of the input"


def flint_product(y, p):
    product = flint.arb(1)
    for label, x in zip(y.tolist(), p.tolist(), strict=True):
        product *= flint.arb(x) if label else 1 - flint.arb(x)
    return float(-product.log() / len(p))


def flint_trees(*sides):
    products = []
    for p in sides:
        level = [flint.fmpz(m) for m in np.ldexp(np.frexp(p)[0], 53).astype(np.int64).tolist()]
        while len(level) > 1:
            level = [a * b for a, b in zip(level[::2], [*level[1::2], 1], strict=False)]
        products.append(level[0])
    return products[0] == products[1]


def flint_softmax(z, y):
    total = flint.arb(0)
    for row, label in zip(z.tolist(), y.tolist(), strict=True):
        total += sum(flint.arb(x).exp() for x in row).log() - row[label]
    return float(total / len(z))


def probabilities(rng):
    flint.ctx.prec = 128
    y, p = rng.integers(2, size=5_000_000), rng.random(5_000_000)
    work, ours = "binary, 5 million rows", seconds(lambda: float(el.log_loss(y, p)))
    report(work, ours, "scikit-learn", seconds(lambda: metrics.log_loss(y, p)), 50)
    report(work, ours, "NumPy", seconds(lambda: -np.log(np.where(y, p, 1 - p)).mean()), 2)
    report(work, ours, "python-flint loop", seconds(lambda: flint_product(y, p)), 100)
    memory = extra_memory(work, lambda: el.log_loss(y, p), y, p)

    sure = np.abs(y - 10.0 ** -rng.uniform(12, 300, len(y)))
    confident = seconds(lambda: float(el.log_loss(y, sure)))
    report("all confident and right", confident, "ordinary data", ours, 1 / 3)

    for work, rows, classes, target in (
        ("10 classes, a million rows", 10**6, 10, 15),
        ("100 rows", 100, 2, 3),
    ):
        y, p = rng.integers(classes, size=rows), rng.dirichlet(np.ones(classes), rows)
        p = p[:, 1].copy() if classes == 2 else p
        ours = seconds(lambda y=y, p=p: float(el.log_loss(y, p)))
        report(work, ours, "scikit-learn", seconds(lambda y=y, p=p: metrics.log_loss(y, p)), target)

    # (ab)(cd) = (ac)(bd), in factors short enough that each product is a float.
    a, b, c, d = (rng.integers(2**24, 2**25, (4, 500_000)) * 2 + 1) / 2**26
    first, second = np.concatenate([a * b, c * d]), np.concatenate([a * c, b * d])
    ones, tree = np.ones(len(first), int), seconds(lambda: flint_trees(first, second))
    for work, other, target in (
        ("a tie of a million rows, no equal terms", second, 1 / 1.5),
        ("a tie of a million rows, permuted", rng.permutation(first), 10 / 1.5),
    ):

        def tie(other=other):
            assert el.log_loss(ones, first) == el.log_loss(ones, other)

        report(work, seconds(tie), "FLINT product trees", tree, target)
    return [memory]


def logits(rng):
    z = torch.from_numpy(rng.standard_normal((256, 128_256), np.float32) * 3)
    y = torch.from_numpy(rng.integers(z.shape[1], size=len(z)))

    def ours(z, y=y, **options):
        return seconds(lambda: float(el.softmax_cross_entropy(z, y, **options)))

    def through_float64(z, y=y, function=functional.cross_entropy):
        return seconds(lambda: function(z.double(), y))

    work, plain = "256 × 128,256 float32 logits", ours(z)
    report(work, plain, "torch on .double()", through_float64(z), 4)
    report(work, plain, "torch float32", seconds(lambda: functional.cross_entropy(z, y)), 1)
    loop = seconds(lambda: flint_softmax(z[:4], y[:4])) * 64
    report(work, plain, "python-flint loop, from 4 rows", loop, 200)
    half = z.bfloat16()
    report("the same in bfloat16", ours(half), "torch on .double()", through_float64(half), 10)

    def autograd():
        leaf = z.detach().requires_grad_()
        functional.cross_entropy(leaf.double(), y).backward()

    gradient = seconds(lambda: el.softmax_cross_entropy_grad(z, y))
    report("their float32 gradient", gradient, "torch autograd, float64", seconds(autograd), 2)
    memory = [
        extra_memory(work, lambda: el.softmax_cross_entropy(z, y), z),
        extra_memory("their gradient", lambda: el.softmax_cross_entropy_grad(z, y), z),
    ]

    confident, masked = z.clone(), z.clone()
    confident[range(len(z)), y] += 80
    masked[:, ::2] = -1e9
    for work, time in (
        ("confident rows", ours(confident)),
        ("masks of -1e9", ours(masked, y | 1)),
        ("label smoothing", ours(z, label_smoothing=0.1)),
        ("float64 logits", ours(z.double())),
    ):
        report(work, time, "plain float32", plain, 1 / 3)

    z = torch.from_numpy(rng.standard_normal((10**6, 10), np.float32) * 3)
    y = torch.from_numpy(rng.integers(10, size=len(z)))
    report("a million rows of 10 logits", ours(z, y), "torch, float64", through_float64(z, y), 1)
    z, y = z.ravel()[:5_000_000], torch.from_numpy(rng.integers(2, size=5_000_000)).double()
    sigmoid = seconds(lambda: float(el.sigmoid_cross_entropy(z, y)))
    theirs = through_float64(z, y, functional.binary_cross_entropy_with_logits)
    report("5 million sigmoid rows", sigmoid, "torch, float64", theirs, 1)
    return memory


def main(parts=()):
    rng = np.random.default_rng()
    header()
    chosen = [part for part in (probabilities, logits) if not parts or part.__name__ in parts]
    print("", *(line for part in chosen for line in part(rng)), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
