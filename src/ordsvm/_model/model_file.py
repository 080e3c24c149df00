"""Save a model and load it again. Loading checks that the parts of the file fit together."""

import zipfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from ordsvm import __version__
from ordsvm._columns import sentences
from ordsvm._columns.blocks import Block
from ordsvm._columns.levels import LevelScale
from ordsvm._columns.roles import ROLES
from ordsvm._columns.roles.role import Column, Role
from ordsvm._columns.target import Level
from ordsvm._columns.transforms import SentenceVectors, Transform
from ordsvm._errors import InputError
from ordsvm._io.reading import LONGEST_SEPARATOR
from ordsvm._io.table import Headerless
from ordsvm._io.writing import replacing
from ordsvm._model.archive import Archive, open_archive, packed_archive
from ordsvm._model.decision import COVERAGES, MEDIAN, DecisionRule, Ranges
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.held_out import HeldOut
from ordsvm._model.links import LINKS
from ordsvm._model.measures import MEASURES
from ordsvm._model.migration import from_format_1, from_format_3, with_failed_formulas
from ordsvm._model.policy import NO_POLICY, Policy
from ordsvm._model.profile import Profile
from ordsvm._model.terms import TERMS, Binned
from ordsvm._model.terms.term import Term, is_same
from ordsvm._model.training_record import Training
from ordsvm._records import Floats, Positive, Record, require

_LONGEST_INLINE = 2000  # a longer array is a member of its own, which loads faster


class _Description(Record, frozen=True, omit_defaults=True):
    """What model.json holds. The terms are decoded apart, since one may refer to an earlier one."""

    target: str
    levels: Annotated[list[Level], msgspec.Meta(min_length=2)]
    thresholds: Floats
    link: str
    slope: Positive
    columns: tuple[Column, ...]
    terms: tuple[Any, ...]
    training: Training
    headerless: Headerless | None = None
    profile: Profile | None = None
    file_options: dict[str, str] = msgspec.field(default_factory=dict)
    shifts: tuple[tuple[Any, ...], ...] = ()
    shift_centres: Floats | None = None
    spread: tuple[Any, ...] = ()
    blocks: tuple[Block, ...] = ()
    policy: Policy = NO_POLICY
    rule: DecisionRule = MEDIAN
    held_out: HeldOut | None = None
    older_ranges: Ranges | None = None


class _Reference(Record, frozen=True, forbid_unknown_fields=True):
    """Stands for the value that the same field has in the earlier term of this number."""

    as_in: Annotated[int, msgspec.Meta(ge=0)]


def _mapped_terms(function: Callable[[Any], Any], source: Any) -> dict[str, Any]:
    """The fields that hold terms, with a function applied to each term in the file's order."""
    return {
        "terms": tuple(map(function, source.terms)),
        "shifts": tuple(tuple(map(function, terms)) for terms in source.shifts),
        "spread": tuple(map(function, source.spread)),
    }


class _TermWriter:
    """Writes supports, vocabularies and knots once, however many terms hold them."""

    def __init__(self) -> None:
        self._numbers = count()
        self._written: dict[tuple[str, ...], list[tuple[int, Any]]] = {}

    def __call__(self, term: Term) -> dict[str, Any]:
        number, fields = next(self._numbers), msgspec.structs.asdict(term)
        for name, value in fields.items():
            if name in term.linear_fields or not isinstance(value, Record | tuple | np.ndarray):
                continue
            written = self._written.setdefault((name, *term.columns), [])
            holders = (holder for holder, earlier in written if is_same(earlier, value))
            if (first_holder := next(holders, None)) is None:
                written.append((number, value))
            else:
                fields[name] = _Reference(first_holder)
        present = {name: value for name, value in fields.items() if value is not None}
        return {"kind": term.__struct_config__.tag} | present


class _TermReader:
    """Decodes the terms in turn, and follows their references to earlier ones."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._terms: list[Term] = []

    def __call__(self, record: Any) -> Any:
        if not isinstance(record, dict):
            require(isinstance(record, Term), "a term is not a record")
            return record  # the migration from format 1 has built it already
        kind = _registered(TERMS, record.get("kind"), "term")
        for name, value in record.items():
            if isinstance(value, dict) and "as_in" in value:
                number = msgspec.convert(value, _Reference).as_in
                is_sound = number < len(self._terms) and name not in kind.linear_fields
                require(
                    is_sound and name in self._terms[number].__struct_fields__,
                    f"a term takes its {name!r} from one that cannot give it",
                )
                record[name] = getattr(self._terms[number], name)
        self._terms.append(_decoded(self._archive, record, kind))
        return self._terms[-1]


def write_model_file(fitted: FittedModel, path: Path) -> None:
    """The file is read back before it is written, so one that `load` would refuse never is."""
    try:
        packed = packed_archive(*_described(fitted))
        with zipfile.ZipFile(packed) as members:
            _read(Archive(members, packed.getbuffer().nbytes))
    except InputError:
        raise
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"The model was not saved, since it would not open: {error}.") from None
    with replacing(path) as file:
        file.write(packed.getbuffer())


def _described(fitted: FittedModel) -> tuple[dict[str, Any], dict[str, Floats]]:
    """The description in JSON's types, and the arrays that it names."""
    arrays: dict[str, Floats] = {}

    def as_member(array: Floats) -> str:
        name = f"{len(arrays)}.npy"
        arrays[name] = array
        return name

    def as_json(value: Any) -> Any:
        if isinstance(value, Role):
            return value.name
        return value.tolist() if value.size <= _LONGEST_INLINE else as_member(value)

    fields = {name: getattr(fitted, name, None) for name in _Description.__struct_fields__}
    fields |= {"levels": fitted.scale.levels.tolist()} | _mapped_terms(_TermWriter(), fitted)
    if fitted.held_out is not None:  # nobody reads these rows by eye, so none is written inline
        fields["held_out"] = msgspec.to_builtins(fitted.held_out, enc_hook=as_member)
    description = _Description(**fields)  # type: ignore[arg-type]
    return {"written_by": __version__} | msgspec.to_builtins(description, enc_hook=as_json), arrays


def read_model_file(path: Path, encoder: str | None = None) -> FittedModel:
    """`encoder` says where to find or download the sentence model that the file needs."""
    with open_archive(path) as archive:
        fitted = _read(archive)
    for transform in fitted.transforms:
        if encoder is not None and isinstance(transform, SentenceVectors):
            sentences.required(transform.encoder, transform.fingerprint, encoder)
    return fitted


def _read(archive: Archive) -> FittedModel:
    if archive.version == 1:
        archive.description |= from_format_1(archive)
    if archive.version < 4:
        archive.description |= from_format_3(archive.description, partial(_decoded, archive))
    description = _decoded(archive, archive.description, _Description)
    terms = _mapped_terms(_TermReader(archive), description)
    fields: dict[str, Any] = msgspec.structs.asdict(description) | terms
    fitted = FittedModel(scale=LevelScale.of(None, fields.pop("levels")), **fields)
    _check(fitted)
    if archive.version < 3:
        return replace(fitted, columns=with_failed_formulas(fitted.columns, fitted.transforms))
    return fitted


def _decoded(archive: Archive, record: Any, kind: Any) -> Any:
    """Convert a part of the description to its type, with the arrays that it names."""

    def role_or_array(field_type: Any, value: Any) -> Any:
        if field_type is Role:
            return _registered(ROLES, value, "role")
        if isinstance(value, np.ndarray):  # it was decoded with an earlier term
            return value
        if isinstance(value, str):
            return archive.array(value).ravel()
        return np.asarray_chkfinite(msgspec.convert(value, list[float]), np.float64)

    return msgspec.convert(record, kind, dec_hook=role_or_array)


def _registered(registry: Any, name: Any, what: str) -> Any:
    require(name in registry, f"the {what} {name!r} is unknown; a newer ordsvm may read it")
    return registry[name]


def _check(fitted: FittedModel) -> None:
    """Raise a ValueError if the parts of a model do not fit together."""
    _check_thresholds(fitted)
    _registered(LINKS, fitted.link, "link")
    _check_columns(fitted)
    _check_points(fitted)
    _check_decisions(fitted)
    if fitted.blocks:
        _check_blocks(fitted)
    if fitted.profile:
        _check_profile(fitted, fitted.profile)
    if shape := fitted.headerless:
        is_possible = 2 <= shape.width <= 10**6 and len(shape.separator) <= LONGEST_SEPARATOR
        require(is_possible, "the shape of its training file is impossible")


def _check_thresholds(fitted: FittedModel) -> None:
    for limits in fitted.thresholds, fitted.rule.cutoffs:
        if limits is None:
            continue
        is_ordered = (limits[1:] >= limits[:-1]).all() and len(limits) == len(fitted.scale) - 1
        require(is_ordered, "its thresholds are not in order")
        require(fitted.slope * float(np.abs(limits).max()) <= 1e300, "its slope is too large")
    if fitted.shift_centres is not None:
        require((np.abs(fitted.shift_centres) <= 1e300).all(), "the centre of a shift is too large")


def _check_columns(fitted: FittedModel) -> None:
    names = set(fitted.names)
    require(len(names) == len(fitted.columns), "it repeats a column")
    are_all_read = {transform.column for transform in fitted.transforms} == names
    require(
        are_all_read and _can_read(fitted.transforms, fitted.columns),
        "its terms do not match its columns",
    )


def _can_read(transforms: Iterable[Transform], columns: Iterable[Column]) -> bool:
    """Whether each transform has its column, with values of the kind that it takes."""
    kinds = {column.name: column.role.gives for column in columns}
    return all(
        transform.column in kinds and issubclass(kinds[transform.column], transform.takes)
        for transform in transforms
    )


def _check_points(fitted: FittedModel) -> None:
    n_levels = len(fitted.scale)
    if fitted.policy.scaling:
        can_scale = fitted.is_parallel and fitted.link == "logit" and fitted.boundary < n_levels - 1
        require(can_scale, "its points have no scaling")
    else:
        require(not fitted.points_scale.has_whole_terms, "its points have no scaling")
    scale = fitted.points_scale
    require(np.isfinite([scale.offset, scale.factor]).all(), "its points are too large")
    for term in fitted.terms:
        if isinstance(term, Binned):
            require(term.counts_by_level.shape[1] == n_levels, "a bin lacks a level")


def _check_decisions(fitted: FittedModel) -> None:
    n_levels, costs, ranges = len(fitted.scale), fitted.rule.costs, fitted.older_ranges
    require(costs is None or len(costs) == n_levels**2, "its costs do not match its levels")
    require(fitted.rule.metric in (None, *MEASURES), "its decision rule serves an unknown metric")
    require(fitted.boundary < n_levels - 1, "its boundary lies beyond its levels")
    require(fitted.worse or not fitted.rule.approve, "it approves rows but has no worse end")
    if fitted.held_out is not None:
        fitted.held_out.check(n_levels)
    n_floors = len(COVERAGES) * (1 + n_levels)
    require(not ranges or len(ranges.floors) == n_floors, "its ranges do not match its levels")


def _check_blocks(fitted: FittedModel) -> None:
    inference = fitted.training.inference
    ranks = inference.ranks if inference else []
    n_thresholds = len(ranks) - 1
    estimates_per_feature = {"score": 1, "offset": 0, "nominal": n_thresholds, "scale": 1}
    n_coefficients = sum(block.width * estimates_per_feature[block.part] for block in fitted.blocks)
    transforms = [transform for block in fitted.blocks for transform in block.transforms]
    require(
        _can_read(transforms, fitted.columns)
        and inference is not None
        and len(inference.coefficients) == n_thresholds + n_coefficients
        and ranks == sorted(set(ranks).intersection(range(len(fitted.scale)))),
        "its features do not match its estimates",
    )


def _check_profile(fitted: FittedModel, profile: Profile) -> None:
    unseen, sums = profile.unseen_scores, profile.sums
    require(unseen is None or len(unseen), "its sample is cut")
    require(sums is None or (len(sums) and len(sums) % fitted.sums.count == 0), "its sample is cut")
    require(
        profile.columns.keys() == set(fitted.names) and len(profile.levels) == len(fitted.scale),
        "its summaries do not match its columns and levels",
    )
