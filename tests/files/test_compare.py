"""Exact rankings, and the files that may not be compared."""

from decimal import Decimal

import numpy as np
import pytest

from tests.files.support import mean_loss, refusal, result, run

pytestmark = pytest.mark.usefixtures("either_size")


def files(write, **texts):
    return [write(text.replace(" / ", "\n") + "\n", name) for name, text in texts.items()]


def test_ties_without_equal_terms_and_near_ties(write):
    names = files(
        write,
        worse=f"y,p / 1,0.5 / 0,0.6{'0' * 60}1",
        a="y,p / 1,0.5 / 0,0.6",
        ruled_out="y,p / 1,0 / 0,0.5",
        b="y,p / yes,0.25 / no,0.2",
        c="y,p1,p0 / 1,1/3,2/3 / 0,0.4,0.6",
        better=f"y,p / 1,0.5 / 0,0.5{'9' * 60}",
        same="y;p / 1;50% / 0;0,60",
        also_out="y,p / 1,0.5 / 0,1",
    )
    found = result("compare", *names)
    assert found["ranking"] == [
        ["better"],
        ["a", "b", "c", "same"],
        ["worse"],
        ["ruled_out", "also_out"],
    ]
    ratios = {entry["file"]: entry["log_likelihood_ratio"] for entry in found["files"]}
    assert (Decimal(ratios["a"]), ratios["also_out"]) == (Decimal("2.5e-61"), "inf")
    assert "a and b and c and same tie exactly" in run("compare", *names)[1]


def test_the_ratio_is_of_whole_likelihoods(write):
    names = files(write, a="y,p / 1,0.6 / 0,0.4", b="y,p / 1,0.9 / 0,0.1")
    _, out, _ = run("compare", *names)
    assert f"b beats a: the log likelihood ratio is {mean_loss(['36/81'])} nats" in out
    assert out.startswith("2 rows, mean")


def test_two_infinite_losses_have_no_ratio(write):
    found = result("compare", *files(write, a="y,p / 1,0", b="y,p / 1,0.0"))
    assert (found["ranking"], found["files"][1]["log_likelihood_ratio"]) == ([["a", "b"]], None)


def test_logits_tie_with_probabilities(write):
    names = files(write, a="y,logit_0,logit_1 / 1,7,7", b="y,p / 1,0.5", c="y,logit / 1,1e-50")
    assert result("compare", *names)["ranking"] == [["c"], ["a", "b"]]


def test_rows_with_ids_may_come_in_any_order(write):
    a, b, c = files(
        write,
        a="id,y,p / 1,1,0.6 / 2,0,0.1",
        b="id,y,p / 2,0,0.1 / 1,1,0.6",
        c="id,y,p / 2,0,0.6 / 1,1,0.1",
    )
    assert "--id" in refusal("compare", a, b)
    assert result("compare", c, a, b, "--id", "id")["ranking"] == [["a", "b"], ["c"]]
    truth = write("id,y\n2,1\n1,0\n", "truth")
    assert result("compare", a, b, c, "--truth", truth)["ranking"] == [["c"], ["a", "b"]]


def test_formats_mix(write):
    np.savez("a.npz", y=np.eye(2)[[1, 0]], p=[[0.25, 0.75], [0.5, 0.5]])
    assert result("compare", "a.npz", write("y,p\n1,0.5\n0,0.25\n"))["ranking"] == [
        ["a.npz", "data.csv"]
    ]


@pytest.mark.parametrize(
    ("a", "b", "flags", "message"),
    [
        ("y,p / 1,0.5 / 0,0.5", "y,p / 1,0.5 /  / 1,0.5", "", "first at a, line 3 and b, line 4"),
        ("y,p / 1,0.5 / 0,0.5", "y,p / 1,0.5", "", "rows differ: a has 2, b has 1"),
        ("y,p / 0.5,0.5", f"y,p / 0.5{'0' * 50}1,0.5", "", "the labels differ"),
        (
            "y,a,b / a,1,0 / b,0,1",
            "y,a,c / a,1,0 / c,0,1",
            "",
            "the labels differ, first at a, line 3",
        ),
        ("y,p / 0.25,0.5", "y0,y1,p0,p1 / 0.25,0.75,0.5,0.5", "", "the labels differ"),
        ("y_a,y_b,p_a,p_b / 1,0,0.5,0.5", "y,a,b / b,0.5,0.5", "", "the labels differ"),
        ("y_a,y_b,p_a,p_b / 1,0,0.5,0.5", "y,c,d / c,0.5,0.5", "", "the labels differ"),
        ("y,p,w / 1,0.5,1", "y,p,w / 1,0.5,2", "--weight w", "the weights differ"),
        ("id,y,p / 1,1,0.5", "id,y,p / 2,1,0.5", "--id id", "the id '1' is missing from b"),
        (
            "id,y,p / 1,1,0.5 / 2,0,0.5",
            "id,y,p / 2,1,0.5 / 1,0,0.5",
            "--id id",
            "a, line 2 and b, line 3",
        ),
        ("y,p / 1,0.5", "logprob / -0.5", "", "only a has any"),
        (
            "token,logprob / a,-1 / b,-1",
            "token,logprob / a,-1 / c,-1",
            "",
            "a, line 3 and b, line 3",
        ),
    ],
)
def test_different_rows_are_refused(write, a, b, flags, message):
    assert message in refusal("compare", *files(write, a=a, b=b), *flags.split())


def test_one_file_is_no_comparison(write):
    assert "at least two" in refusal("compare", write("y,p\n1,0.5\n"))
