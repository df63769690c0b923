"""A report as strict JSON. docs/auditing.md describes the format."""

import json
import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from exactloss.auditing.reports.report import FORMAT, VERSION, Report
from exactloss.auditing.reports.runs import runs

_SPELLED_OUT = 64


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, np.ndarray):
        numbers = value if value.dtype.kind == "i" else value.astype(np.float64)
        if value.size <= _SPELLED_OUT:
            return _plain(numbers.tolist())
        core, counts = runs(numbers)
        return {"values": _plain(core.tolist()), "repeats": counts}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(float(value))
    return value


def report_json(report: Report) -> str:
    """Every field but the points of the plots, a top-level key a line."""
    names = [each.name for each in fields(report) if each.name != "points"]
    content = {"format": FORMAT, "version": VERSION}
    content |= {name: _plain(getattr(report, name)) for name in names}
    lines = (f"  {json.dumps(key)}: {_spread(value)}" for key, value in content.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _spread(value: Any) -> str:
    """A member a line, so that a saved report reads, and differs from the last, line by line."""
    if isinstance(value, dict) and value:
        members = [
            f"{json.dumps(key)}: {json.dumps(each, allow_nan=False)}" for key, each in value.items()
        ]
        return "{\n    " + ",\n    ".join(members) + "\n  }"
    if isinstance(value, list) and value:
        return (
            "[\n    "
            + ",\n    ".join(json.dumps(each, allow_nan=False) for each in value)
            + "\n  ]"
        )
    return json.dumps(value, allow_nan=False)
