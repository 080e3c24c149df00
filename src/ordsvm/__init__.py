"""Fast, exact support vector machines for ordered levels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ordsvm import baselines, datasets, metrics
    from ordsvm._api import Model, load
    from ordsvm._auto import AutoOrdinal
    from ordsvm._errors import InputError
    from ordsvm._estimators.additive import AdditiveOrdinalSVC
    from ordsvm._estimators.calibrated import CalibratedOrdinal
    from ordsvm._estimators.kernel import OrdinalSVC
    from ordsvm._estimators.linear import LinearOrdinalSVC
    from ordsvm._estimators.logit import OrdinalLogit
    from ordsvm._estimators.reduction import ThresholdReduction
    from ordsvm._train import compare, train

__version__ = "0.4.0"
__all__ = [
    "AdditiveOrdinalSVC",
    "AutoOrdinal",
    "CalibratedOrdinal",
    "InputError",
    "LinearOrdinalSVC",
    "Model",
    "OrdinalLogit",
    "OrdinalSVC",
    "ThresholdReduction",
    "baselines",
    "compare",
    "datasets",
    "load",
    "metrics",
    "train",
]

# Imported on first use, so that scoring a saved model does not load scikit-learn.
_HOMES = {
    "AdditiveOrdinalSVC": "_estimators.additive",
    "AutoOrdinal": "_auto",
    "CalibratedOrdinal": "_estimators.calibrated",
    "InputError": "_errors",
    "LinearOrdinalSVC": "_estimators.linear",
    "Model": "_api",
    "OrdinalLogit": "_estimators.logit",
    "OrdinalSVC": "_estimators.kernel",
    "ThresholdReduction": "_estimators.reduction",
    "compare": "_train",
    "load": "_api",
    "train": "_train",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
