"""`exactloss check`: run theorems and conjectures, on drawn instances or on prediction files."""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from exactloss.cli.progress import progress_bar
from exactloss.errors import InvalidInput
from exactloss.output import printable
from exactloss.strategies.space import DEFAULT_LABELS, DEFAULT_SIZE
from exactloss.theorems import THEOREMS, Result, Theorem, load_conjectures, runner

# The first of these that any statement has decides the exit status.
EXIT_STATUS = {"error": 2, "refuted": 1, "inconclusive": 3, "passed": 0}
DRAWING_OPTIONS = ("mode", "examples", "seed", "size", "labels", "denominator")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 passed, 1 refuted, 2 bad input or an error, 3 inconclusive."
    parser.add_argument(
        "targets",
        nargs="*",
        metavar="NAME|FILE",
        help="a theorem's Lean name, FILE.py or FILE.py:NAME for conjectures, or a predictions "
        "file to use as the instance (default: every theorem)",
    )
    parser.add_argument("--list", action="store_true", help="show the statements, and run nothing")
    parser.add_argument(
        "--drop",
        action="append",
        default=[],
        metavar="HYPOTHESIS",
        help="look for a counterexample without this hypothesis (repeatable)",
    )
    parser.add_argument("--workers", type=int, metavar="N", help="processes (default: all cores)")
    drawing = parser.add_argument_group("drawing instances")
    drawing.add_argument(
        "--mode",
        choices=runner.MODES,
        help=f"default mixed: up to {runner.MOST_FROM_HYPOTHESIS} from Hypothesis, then bulk",
    )
    for name, text in {
        "examples": f"instances for each statement (default {runner.DEFAULT_EXAMPLES})",
        "seed": "default 0",
        "size": f"most rows in a sample (default {DEFAULT_SIZE}; exhaustive {runner.SWEEP_SIZE})",
        "labels": f"most labels (default {DEFAULT_LABELS}; exhaustive {runner.SWEEP_LABELS})",
        "denominator": f"largest in an exhaustive sweep (default {runner.SWEEP_DENOMINATOR})",
    }.items():
        drawing.add_argument(f"--{name}", type=int, metavar="N", help=text)


def run(args: argparse.Namespace) -> int:
    output = sys.stdout
    # What a user's conjectures print must not get into the JSON.
    with redirect_stdout(sys.stderr if args.json else output), _scratch_for_hypothesis():
        theorems, paths = _targets(args.targets)
        runner.require_hypotheses(theorems, args.drop)
        if args.drop:
            theorems = [each for each in theorems if each.hypotheses_named(args.drop)]
        if args.list:
            print(_listing(theorems, args.json), file=output)
            return 0
        results = []
        for result in _results(args, theorems, paths):
            results.append(result)
            if not args.json:
                print(printable(str(result)), flush=True)
    counts = Counter(result.status for result in results)
    if args.json:
        print(json.dumps({"theorems": [result.to_dict() for result in results]}, indent=2))
    else:
        summary = ", ".join(f"{count} {status}" for status, count in counts.items())
        print(f"\n{summary}.{' A pass is evidence, not a proof.' if counts['passed'] else ''}")
    return next(code for status, code in EXIT_STATUS.items() if status in counts)


def _targets(texts: Sequence[str]) -> tuple[list[Theorem], list[str]]:
    """The statements, and the prediction files, that the arguments name."""
    theorems: list[Theorem] = []
    paths = []
    for text in dict.fromkeys(texts):
        file, _, name = text.rpartition(":")
        if text.endswith(".py"):
            theorems += load_conjectures(text).values()
        elif file.endswith(".py"):
            theorems.append(runner.lookup(name, load_conjectures(file)))
        elif text not in THEOREMS and _looks_like_a_file(text):
            paths.append(text)
        else:
            theorems.append(runner.lookup(text))
    return theorems or list(THEOREMS.values()), paths


def _looks_like_a_file(text: str) -> bool:
    return text == "-" or "." in text or os.sep in text or os.path.isfile(text)


def _results(
    args: argparse.Namespace, theorems: Sequence[Theorem], paths: Sequence[str]
) -> Iterator[Result]:
    drawing = {name: value for name in DRAWING_OPTIONS if (value := vars(args)[name]) is not None}
    if paths and drawing:
        raise InvalidInput(
            f"--{next(iter(drawing))} is for drawn instances, and {paths[0]} is the instance"
        )
    for number, theorem in enumerate(theorems, 1):
        title = printable(f"{number}/{len(theorems)} {theorem.name}")
        with progress_bar(title, " instances") as report:
            drop = [each.name for each in theorem.hypotheses_named(args.drop)]
            options: dict[str, Any] = {"drop": drop, "workers": args.workers, "progress": report}
            result = runner.check(theorem, **drawing, **options)
        yield result


def _listing(theorems: Sequence[Theorem], as_json: bool) -> str:
    if as_json:
        entries = [
            {
                "name": each.name,
                "source": each.source,
                "statement": each.statement,
                "hypotheses": {h.name: h.statement for h in each.hypotheses},
            }
            for each in theorems
        ]
        return json.dumps({"theorems": entries}, indent=2)
    lines = []
    for each in theorems:
        lines += [each.name, f"  {each.statement}", *(f"  given: {h}" for h in each.hypotheses)]
    return printable("\n".join(line for line in lines if line.strip()))


@contextmanager
def _scratch_for_hypothesis() -> Iterator[None]:
    """Keep Hypothesis from leaving its cache folder in the working directory."""
    from hypothesis.configuration import set_hypothesis_home_dir

    with tempfile.TemporaryDirectory(prefix="exactloss-") as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)
