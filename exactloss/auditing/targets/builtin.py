"""The built-in targets. Adding one is a function here, under `@builtin`.

Each imports its library when it is first called, and takes the keywords of the array functions.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, wraps
from importlib.util import find_spec
from math import exp
from typing import Any

import numpy as np

from exactloss.auditing.convention import Convention
from exactloss.auditing.spec import DTYPES
from exactloss.auditing.targets.target import Function

Register = Callable[[Function], Function]
WEIGHTED = ("sample_weight",)
_NUMPY_DTYPES = ("float64", "float32", "float16")


@dataclass(frozen=True)
class Builtin:
    """A library's loss, with the conventions that the library documents or spells out in source."""

    function: Function
    name: str
    takes: str
    needs: tuple[str, ...]
    framework: str = "numpy"
    options: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = DTYPES
    convention: Convention | Callable[[str], Convention] = field(default_factory=Convention)
    max_classes: int | None = None

    @property
    def summary(self) -> str:
        return self.function.__doc__ or ""

    @property
    def installed(self) -> bool:
        return all(find_spec(module) for module in self.needs)

    def convention_in(self, dtype: str) -> Convention:
        return self.convention(dtype) if callable(self.convention) else self.convention


BUILTINS: dict[str, Builtin] = {}


def builtin(name: str, takes: str, *needs: str, **more: Any) -> Register:
    """Register the function below as a target."""

    def register(function: Function) -> Function:
        BUILTINS[name] = Builtin(function, name, takes, needs, **more)
        return function

    return register


_SKLEARN: dict[str, Any] = {
    "options": WEIGHTED,
    "dtypes": _NUMPY_DTYPES,
    "convention": lambda dtype: Convention(clip=float(np.finfo(dtype).eps)),
}


@builtin("sklearn", "probabilities", "sklearn", **_SKLEARN)
@builtin("sklearn-binary", "binary-probabilities", "sklearn", **_SKLEARN)
def _sklearn(p: Any, y: Any, **options: Any) -> Any:
    """sklearn.metrics.log_loss"""
    from sklearn.metrics import log_loss

    return log_loss(y, p, labels=np.arange(p.shape[1] if p.ndim == 2 else 2), **options)


def _torch(name: str, takes: str, *options: str, **convention: Any) -> Register:
    declared = Convention(**convention)
    return builtin(name, takes, "torch", framework="torch", options=options, convention=declared)


@_torch("torch", "logits", "class_weight", "ignore_index", "label_smoothing")
def _cross_entropy(x: Any, y: Any, class_weight: Any = None, **options: Any) -> Any:
    """torch.nn.functional.cross_entropy, with class indices"""
    from torch.nn import functional

    return functional.cross_entropy(x, y, class_weight, **options)


@_torch("torch-soft", "logits", "class_weight", "label_smoothing", denominator="rows")
def _soft_cross_entropy(x: Any, y: Any, **options: Any) -> Any:
    """torch.nn.functional.cross_entropy, with rows of probabilities"""
    return _cross_entropy(x, x.new_zeros(x.shape).scatter(1, y[:, None], 1), **options)


@_torch("torch-nll", "logits", "class_weight", "ignore_index")
def _nll_loss(x: Any, y: Any, class_weight: Any = None, **options: Any) -> Any:
    """torch.nn.functional.nll_loss of log_softmax"""
    from torch.nn import functional

    return functional.nll_loss(x.log_softmax(1), y, class_weight, **options)


@_torch(
    "torch-bce",
    "binary-probabilities",
    *WEIGHTED,
    denominator="rows",
    clip=exp(-100),
    gradient_clip=1e-12,
)
def _binary_cross_entropy(p: Any, y: Any, sample_weight: Any = None) -> Any:
    """torch.nn.functional.binary_cross_entropy"""
    from torch.nn import functional

    return functional.binary_cross_entropy(p, y.to(p), sample_weight)


@_torch("torch-bce-logits", "binary-logits", *WEIGHTED, "pos_weight", denominator="rows")
def _with_logits(x: Any, y: Any, sample_weight: Any = None, pos_weight: Any = None) -> Any:
    """torch.nn.functional.binary_cross_entropy_with_logits"""
    from torch.nn import functional

    positive = None if pos_weight is None else x.new_tensor(pos_weight)
    return functional.binary_cross_entropy_with_logits(
        x, y.to(x), sample_weight, pos_weight=positive
    )


def _compiled(function: Function) -> Function:
    """Run under jax.jit, as training does."""

    @wraps(function)
    def call(*arrays: Any, **options: Any) -> Any:
        import jax

        return jax.jit(function)(*arrays, **options)

    return call


@builtin("optax", "logits", "optax", "jax", framework="jax")
@_compiled
def _optax(x: Any, y: Any) -> Any:
    """optax.softmax_cross_entropy_with_integer_labels"""
    import optax

    return optax.softmax_cross_entropy_with_integer_labels(x, y)


@builtin("optax-soft", "logits", "optax", "jax", framework="jax")
def _optax_soft(x: Any, y: Any) -> Any:
    """optax.softmax_cross_entropy"""
    import optax

    # Made outside jit, as soft labels would be: XLA turns a product with its own one-hot rows
    # into a selection.
    targets = np.equal.outer(np.asarray(y), np.arange(x.shape[1])).astype(x.dtype)
    return _compiled(optax.softmax_cross_entropy)(x, targets)


@builtin("optax-sigmoid", "binary-logits", "optax", "jax", framework="jax")
@_compiled
def _optax_sigmoid(x: Any, y: Any) -> Any:
    """optax.sigmoid_binary_cross_entropy"""
    import optax

    return optax.sigmoid_binary_cross_entropy(x, y)


def _keras(name: str, takes: str, **convention: Any) -> Register:
    return builtin(
        name,
        takes,
        "keras",
        "jax",
        framework="jax",
        options=WEIGHTED,
        dtypes=DTYPES[1:],  # It turns float64 into float32 unless it is configured otherwise.
        convention=Convention(denominator="rows", **convention),
    )


@cache
def _keras_loss(name: str, logits: bool, dtype: str) -> Function:
    os.environ.setdefault("KERAS_BACKEND", "jax")
    import keras

    loss = getattr(keras.losses, name)(from_logits=logits, dtype=dtype)

    def call(x: Any, y: Any, sample_weight: Any = None) -> Any:
        return loss(y, x, sample_weight=sample_weight)

    if keras.backend.backend() == "jax":
        return _compiled(call)
    # The process has another backend, to which JAX's arrays and autodiff mean nothing.
    return lambda *arrays, **named: call(*map(np.array, (*arrays, *named.values())))


@_keras("keras", "probabilities", clip=1e-7, renormalize=True)
def _keras_probabilities(p: Any, y: Any, **options: Any) -> Any:
    """keras.losses.SparseCategoricalCrossentropy"""
    return _keras_loss("SparseCategoricalCrossentropy", False, p.dtype.name)(p, y, **options)


@_keras("keras-logits", "logits")
def _keras_logits(x: Any, y: Any, **options: Any) -> Any:
    """keras.losses.SparseCategoricalCrossentropy(from_logits=True)"""
    return _keras_loss("SparseCategoricalCrossentropy", True, x.dtype.name)(x, y, **options)


@_keras("keras-binary", "binary-probabilities", clip=1e-7)
def _keras_binary(p: Any, y: Any, **options: Any) -> Any:
    """keras.losses.BinaryCrossentropy"""
    return _keras_loss("BinaryCrossentropy", False, p.dtype.name)(p[:, None], y[:, None], **options)


@builtin("scipy", "logits", "scipy", dtypes=_NUMPY_DTYPES)
def _log_softmax(x: Any, y: Any) -> Any:
    """scipy.special.log_softmax"""
    from scipy.special import log_softmax

    return -log_softmax(x, axis=1)[np.arange(len(y)), y]


@builtin("scipy-binary", "binary-logits", "scipy", dtypes=("float64", "float32"))
def _log_expit(x: Any, y: Any) -> Any:
    """scipy.special.log_expit"""
    from scipy.special import log_expit

    return -log_expit(np.where(y, x, -x))


def _booster(name: str, takes: str, clip: float, dtype: str) -> Register:
    """Boosters keep a model for each class, so they are given at most 1,025."""
    more = {"options": WEIGHTED, "dtypes": (dtype,), "max_classes": 1025}
    return builtin(name, takes, name.partition("-")[0], convention=Convention(clip=clip), **more)


@_booster("xgboost", "binary-logits", 1e-16, "float32")
@_booster("xgboost-multiclass", "logits", 1e-16, "float32")
def _xgboost(x: Any, y: Any, sample_weight: Any = None) -> Any:
    """XGBoost's logloss and mlogloss, on the base_margin of an untrained booster"""
    import xgboost

    settings: dict[str, Any] = {"objective": "binary:logistic", "eval_metric": "logloss"}
    if x.ndim == 2:
        settings = {
            "objective": "multi:softprob",
            "eval_metric": "mlogloss",
            "num_class": x.shape[1],
        }
    data = xgboost.DMatrix(np.zeros((len(y), 1)), y, weight=sample_weight, base_margin=x, nthread=1)
    booster = xgboost.Booster(settings | {"nthread": 1, "verbosity": 0}, [data])
    return float(booster.eval(data).rpartition(":")[2])


@_booster("lightgbm", "binary-logits", 1e-15, "float64")
@_booster("lightgbm-multiclass", "logits", 1e-15, "float64")
def _lightgbm(x: Any, y: Any, sample_weight: Any = None) -> Any:
    """LightGBM's binary_logloss and multi_logloss, on the init_score of an untrained booster"""
    import lightgbm

    settings = {"objective": "binary", "verbosity": -1, "num_threads": 1}
    if x.ndim == 2:
        settings |= {"objective": "multiclass", "num_class": x.shape[1]}
    data = lightgbm.Dataset(
        np.zeros((len(y), 1)), y, weight=sample_weight, init_score=x, params=settings
    )
    return lightgbm.Booster(settings, data).eval_train()[0][2]
