import pytest

from tests import cases


@pytest.mark.parametrize("kind", cases.MAKERS)
def test_every_option_matches_mpfr(kind, either_path, rng):
    for _ in range(150):
        cases.check_case(rng, cases.MAKERS[kind](rng, int(rng.integers(1, 6))))


@pytest.mark.parametrize("kind", cases.MAKERS)
@pytest.mark.parametrize("rows", [127, 129, 263])
def test_lengths_that_do_not_fill_the_lanes(kind, rows, compiled, rng):
    for _ in range(2):
        cases.check_case(rng, cases.MAKERS[kind](rng, rows))


@pytest.mark.parametrize("kind", ["log_loss", "softmax", "nll"])
@pytest.mark.parametrize("classes", [511, 512, 641])
def test_wide_rows(kind, classes, compiled, rng):
    for _ in range(3):
        cases.check_case(rng, cases.MAKERS[kind](rng, 2, classes))
