"""The options of training: one record, which is checked before any table is read."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

from ordsvm._columns.formula import Statement
from ordsvm._errors import InputError
from ordsvm._io.reading import Reading, StatedRoles
from ordsvm._model.links import LINKS
from ordsvm._model.measures import MEASURES
from ordsvm._native.cuda.runtime import DEVICES, load_cupy
from ordsvm._registry import FAMILIES

# Not every method honours these options. A family lists those that it does in its `takes`.
_OPTIONS_OF_SOME_METHODS = (
    "gamma",
    "loss",
    "boundaries",
    "increasing",
    "decreasing",
    "link",
    "formula",
    "nominal",
    "scale",
    "bins",
    "max_columns",
    "min_share",
)
_LISTS_OF_COLUMNS = ("increasing", "decreasing", "nominal", "scale", "drop")
# Each moving threshold costs a fit of its own, so more than this move only if the user asks.
_MOST_MOVING_THRESHOLDS = 20
_MOST_QUADRATURE_POINTS = 100


@dataclass(frozen=True, eq=False)
class StatedBins:
    """The bins that a user gives for a scorecard.

    `source` is at first what the user gave. Once the table is read, it is each column's `Binning`.
    If `are_all` is true, the model has no columns other than these.
    """

    source: Any
    are_all: bool = False


@dataclass(frozen=True)
class Settings:
    """The arguments of `train`, whose docstring describes them, and what follows from them.

    `train`, `compare`, `AutoOrdinal` and the commands all hand their options to `Settings.of`. A
    new option is a field here, and a parameter of the same name in `train`, `AutoOrdinal` and the
    command `fit`.
    """

    method: str = "auto"
    C: float | None = None  # the search chooses a C or gamma that is None
    gamma: float | None = None
    loss: str | None = None
    boundaries: str = "all"
    metric: str | None = None
    max_time: float | None = None
    seed: int = 0
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    encoder: str | None = None
    link: str = "logit"
    parallel: bool | None = None
    formula: str | None = None
    nominal: tuple[str, ...] = ()
    scale: tuple[str, ...] = ()
    bins: StatedBins | None = None
    max_columns: int | None = None
    min_share: float | None = None
    worse: str | None = None
    device: str = "cpu"
    quadrature: int = 1

    # These say how to read the table. Two records are equal if they fit in the same way.
    target: str | None = field(default=None, compare=False)
    order: Any = field(default=None, compare=False)
    drop: tuple[str, ...] = field(default=(), compare=False)
    weight: str | None = field(default=None, compare=False)
    weight_kind: str | None = field(default=None, compare=False)
    group: str | None = field(default=None, compare=False)
    time: str | None = field(default=None, compare=False)
    reading: Reading = field(default_factory=Reading, compare=False)  # it includes the roles

    @classmethod
    def of(
        cls,
        *,
        reading: Mapping[str, Any] | None = None,
        roles: StatedRoles | None = None,
        bins: Any = None,
        encoder: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Self:
        """Make the record from arguments in any of the forms that `train` accepts."""
        for name in _LISTS_OF_COLUMNS:
            options[name] = _column_names(options.get(name))
        directed = options["increasing"] + options["decreasing"]
        return cls(
            reading=replace(Reading.of(reading, roles), directed=directed),
            bins=None if bins is None else StatedBins(bins),
            encoder=None if encoder is None else os.fspath(encoder),
            **options,
        )

    def __post_init__(self) -> None:
        self._check_choices()
        self._check_numbers()
        self._check_random_intercepts()
        if self.is_stated:
            self._check_statement()
            # A stated model is by default what R would fit: the logit with no penalty.
            if (self.method, self.C, self.loss, self.boundaries) == ("auto", None, None, "all"):
                object.__setattr__(self, "C", math.inf)
        self._check_combinations()
        if self.device == "cuda":
            self._check_gpu()
        if self.keeps_likelihood:  # only one method is then possible
            object.__setattr__(self, "method", self.methods[0])

    def _check_choices(self) -> None:
        choices = {
            "method": ("auto", *FAMILIES),
            "loss": ("squared_hinge", "hinge", "logit"),
            "boundaries": ("all", "adjacent"),
            "link": tuple(LINKS),
            "metric": tuple(MEASURES),
            "worse": ("low", "high"),
            "device": DEVICES,
        }
        for name, allowed in choices.items():
            value = getattr(self, name)
            if value is None and name in ("loss", "metric", "worse"):
                continue
            if value not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
        if not (self.parallel is None or isinstance(self.parallel, bool)):
            raise InputError(f"parallel must be True, False or None, not {self.parallel!r}.")

    def _check_numbers(self) -> None:
        for name in "C", "gamma", "max_time":
            value = getattr(self, name)
            if value is None or (name == "C" and self._has_no_penalty):
                continue
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"{name} must be a number above zero, not {value!r}.")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise InputError(f"seed must be a whole number, zero or more, not {self.seed!r}.")
        n_columns, share = self.max_columns, self.min_share
        if not (n_columns is None or (isinstance(n_columns, Integral) and n_columns > 0)):
            raise InputError(f"max_columns must be a whole number above zero, not {n_columns!r}.")
        if not (share is None or (isinstance(share, Real) and 0 < share <= 0.5)):
            raise InputError(f"min_share must be above 0 and at most 0.5, not {share!r}.")

    def _check_random_intercepts(self) -> None:
        """Such a model is always fitted by maximum likelihood, so its C is made infinite."""
        n_factors, n_points = len(Statement(self.formula).grouping_factors), self.quadrature
        is_whole = isinstance(n_points, Integral) and not isinstance(n_points, bool)
        if not (is_whole and 1 <= n_points <= _MOST_QUADRATURE_POINTS):
            raise InputError(
                f"quadrature must be a whole number from 1 to {_MOST_QUADRATURE_POINTS}, not "
                f"{n_points!r}."
            )
        if n_points > 1 and n_factors != 1:
            raise InputError(
                "quadrature is for a formula with exactly one grouping factor, such as "
                f"(1 | group), but this model has {n_factors or 'none'}. Leave it out."
            )
        if not n_factors:
            return
        conflicts = {
            f"the method {self.method}": self.method not in ("auto", "logit"),
            "a penalty (a finite C)": self.C not in (None, math.inf),
            "loss": self.loss is not None,
            "boundaries": self.boundaries != "all",
            "nominal": bool(self.nominal),
            "scale": bool(self.scale),
            "parallel=False": self.parallel is False,
        }
        if named := [name for name, is_given in conflicts.items() if is_given]:
            raise InputError(f"Random intercepts cannot be combined with {' or '.join(named)}.")
        object.__setattr__(self, "C", math.inf)

    def _check_statement(self) -> None:
        if self.directions:
            raise InputError(
                "A formula, nominal or scale cannot be combined with increasing or decreasing."
            )
        if self.parallel and self.nominal:
            raise InputError("nominal moves the thresholds, which parallel=True forbids.")

    def _check_combinations(self) -> None:
        if both := [name for name in self.increasing if name in self.decreasing]:
            raise InputError(f"Column {both[0]!r} is stated to be both increasing and decreasing.")
        if self.loss == "logit" and self.boundaries != "all":
            raise InputError("boundaries is for the SVM losses, not for the logit loss.")
        if self.method != "auto" and (objection := self._objection_to(self.method)):
            raise InputError(objection)
        if self.parallel is False and self.keeps_likelihood:
            raise InputError(
                "parallel=False needs a calibration, which is made only with a finite C and the "
                "logit link. To state which columns move the thresholds, give --nominal (Python: "
                "nominal=)."
            )
        if not self.methods:
            raise InputError(f"No method takes this {' and this '.join(self._requirements)}.")
        if self._has_no_penalty and self.directions:
            raise InputError(
                "A fit with no penalty takes no increasing or decreasing columns. Give a large C."
            )

    def _check_gpu(self) -> None:
        if not any(FAMILIES[name].runs_on_gpu for name in self.methods):
            kernels = ", ".join(name for name in FAMILIES if FAMILIES[name].runs_on_gpu)
            if self.method == "auto":
                cause = "these options rule them out"
            else:
                cause = f"{self.method} has no kernel"
            raise InputError(
                f"The device cuda is for the methods {kernels}, and {cause}. Use the device cpu."
            )
        load_cupy()  # so that a missing GPU is reported before the table is read

    @property
    def target_column(self) -> str:
        """The name of the target, as it was given or as the formula has it."""
        if self.target is None and not self.is_stated:
            raise InputError("Name the target with --target (Python: target=), or give a formula.")
        return self.statement.target(self.target) if self.statement else str(self.target)

    @property
    def methods(self) -> list[str]:
        """The methods that the search may try."""
        named = FAMILIES if self.method == "auto" else [self.method]
        return [method for method in named if not self._objection_to(method)]

    @property
    def measure(self) -> str:
        """The metric by which to judge a model that gives levels but no probabilities."""
        return self.metric or "rank_mae"

    @cached_property
    def directions(self) -> dict[str, int]:
        """By column, 1 if it may only raise the score and -1 if it may only lower it."""
        return dict.fromkeys(self.increasing, 1) | dict.fromkeys(self.decreasing, -1)

    @property
    def is_stated(self) -> bool:
        """Whether the user has stated the model's terms, with a formula, nominal or scale."""
        return self.formula is not None or bool(self.nominal or self.scale)

    @cached_property
    def statement(self) -> Statement | None:
        """The terms of a stated model. A fit with no penalty counts as one, of every column."""
        if not (self.is_stated or self._has_no_penalty):
            return None
        return Statement(self.formula, self.nominal, self.scale, self._has_no_penalty)

    @property
    def is_fixed(self) -> bool:
        """Whether the search has nothing to choose. Columns are then scaled as z-scores."""
        if self._family_keeps_likelihood:
            return True
        tuned = () if self.method == "auto" else FAMILIES[self.method].tunes
        return bool(tuned) and all(getattr(self, name, None) is not None for name in tuned)

    @property
    def needs_likelihood(self) -> bool:
        """Whether the model has parts that an SVM's loss cannot fit."""
        return bool(self.nominal or self.scale or self._has_offset)

    @property
    def keeps_likelihood(self) -> bool:
        """Whether the model gives the probabilities of its own fit, with no calibration."""
        is_asked_for = self.link != "logit" or self._has_no_penalty or self.needs_likelihood
        return is_asked_for or self._family_keeps_likelihood

    def may_move(self, n_boundaries: int) -> bool:
        """Whether the search may let this many thresholds move with the row."""
        if n_boundaries < 2:
            return False
        if self.parallel is not None:
            return not self.parallel
        is_free_search = self.method == "auto" and self.C is None
        is_constrained = self.is_stated or bool(self.directions)
        return is_free_search and not is_constrained and n_boundaries <= _MOST_MOVING_THRESHOLDS

    @cached_property
    def _family_keeps_likelihood(self) -> bool:
        return {FAMILIES[name].keeps_likelihood for name in self.methods} == {True}

    @property
    def _has_no_penalty(self) -> bool:
        return math.inf == self.C

    @property
    def _has_offset(self) -> bool:
        variables = self.statement.variables if self.statement else []
        return any(variable.kind == "offset" for variable in variables)

    @property
    def _requirements(self) -> list[str]:
        """What a family must list in its `takes`, if it is to honour these options."""
        requirements = [
            name
            for name in _OPTIONS_OF_SOME_METHODS
            if getattr(self, name) != getattr(Settings, name)
        ]
        if self._has_offset:
            requirements.append("offset")
        if self._has_no_penalty:
            requirements.append("C=inf")
        return requirements

    def _objection_to(self, method: str) -> str | None:
        """Why the method cannot be used with these options, or None if it can."""
        family = FAMILIES[method]
        if self.C is not None and "C" not in family.tunes:
            return f"The {method} method learns its own penalty, so it takes no C."
        if self.parallel is False and self.method != "auto" and not family.has_boundaries:
            return f"The thresholds of the {method} method cannot move, so leave out parallel."
        for name in self._requirements:
            if name not in family.takes:
                others = ", ".join(other for other in FAMILIES if name in FAMILIES[other].takes)
                return f"{name} is for the methods {others}, not for {method}."
            if name == "loss" and self.loss not in family.losses:
                losses = " or ".join(family.losses)
                return f"The {method} method has only {losses} loss, not {self.loss!r}."
        return None


def _column_names(given: Any) -> tuple[str, ...]:
    """One name needs no list around it, and a frame's columns may be named by numbers."""
    if given is None:
        return ()
    if isinstance(given, str | int):
        return (str(given),)
    return tuple(map(str, given))
