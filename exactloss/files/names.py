"""What the name of a column says about its part in the table."""

import re
from functools import lru_cache

from exactloss.files.options import LOG_PROBABILITIES, LOGITS, PROBABILITIES

_LABEL = {"label", "labels", "y", "ytrue", "true", "truth", "target", "targets", "actual"}
_LABEL |= {"outcome", "class", "gold", "observed", "gt", "expected"}
_PROBABILITY = {"p", "prob", "probs", "proba", "probas", "probability", "probabilities", "yprob"}
_PREDICTION = {"pred", "preds", "predicted", "prediction", "predictions", "ypred", "yhat", "hat"}
_PREDICTION |= {"forecast", "score", "scores", "logit", "logits", "logprob", "logprobs"}
_PREDICTION |= _PROBABILITY
_ID = {"id", "ids", "uid", "uuid", "key"}
_COUNTER = {"index", "idx", "row", "unnamed"}
# These add nothing to a name such as y_test or ground_truth_id.
_FILLER = {"ground", "is", "name", "test", "val", "value", "of"} | _ID | _COUNTER

WORD = re.compile(r"\d+|[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+")


@lru_cache(maxsize=2**12)
def words(name: str) -> tuple[str, ...]:
    """The words of trueLabel, true_label or TRUE LABEL."""
    return tuple(word.casefold() for word in WORD.findall(name[:200]))


def is_label(name: str) -> bool:
    return mentions_label(name) and set(words(name)) <= _LABEL | _FILLER


def mentions_label(name: str) -> bool:
    return not _LABEL.isdisjoint(words(name))


def is_prediction(name: str) -> bool:
    return not _PREDICTION.isdisjoint(words(name))


def is_outcome_of(name: str) -> bool:
    """Whether a name ends as prob1_outcome does."""
    return not _LABEL.isdisjoint(words(name)[-1:])


def is_id(name: str) -> bool:
    return not _ID.isdisjoint(words(name)[-1:]) and not is_label(name)


def is_counter(name: str) -> bool:
    """Whether this is a data frame's index, saved with its columns."""
    return name == "" or (words(name)[:1] == ("unnamed",)) or name.casefold() in _COUNTER


def is_token(name: str) -> bool:
    return is_label(name) or words(name)[:1] in (("token",), ("tokens",), ("word",))


def is_weight(name: str) -> bool:
    return words(name)[-1:] in (("weight",), ("weights",))


def is_known(name: str) -> bool:
    return is_label(name) or is_prediction(name) or is_id(name)


def stem(name: str) -> tuple[str, ...]:
    """What is left of y_cat or prob_cat without the words for its part."""
    return tuple(word for word in words(name) if word not in _LABEL | _PREDICTION)


def takes(name: str) -> str | None:
    """The kind of prediction that a name announces."""
    found = words(name)
    if {"logprob", "logprobs", "logp"} & set(found) or ("log" in found and _PROBABILITY & {*found}):
        return LOG_PROBABILITIES
    if {"logit", "logits"} & set(found):
        return LOGITS
    return PROBABILITIES if _PROBABILITY & set(found) else None
