"""The four kinds of input that a loss can take, and the options that go with each."""

from dataclasses import dataclass

from exactloss.errors import InvalidInput


@dataclass(frozen=True)
class Kind:
    """Binary kinds have one number a row; the others have one a class."""

    name: str
    binary: bool
    logits: bool
    options: tuple[str, ...]


_ALWAYS = ("sample_weight", "reduction", "unit")
_SOFTMAX = ("class_weight", "ignore_index", "label_smoothing")
KINDS = {
    kind.name: kind
    for kind in (
        Kind("probabilities", False, False, (*_ALWAYS, "clip", "renormalize", "labels")),
        Kind("logits", False, True, (*_ALWAYS, *_SOFTMAX)),
        Kind("binary-probabilities", True, False, (*_ALWAYS, "clip")),
        Kind("binary-logits", True, True, (*_ALWAYS, "pos_weight")),
    )
}


def kind_of(takes: object) -> Kind:
    """The kind with this name."""
    if not isinstance(takes, str) or takes not in KINDS:
        raise InvalidInput(f"takes: say what the loss takes, one of {', '.join(KINDS)}")
    return KINDS[takes]
