"""A model as its user states it: a formula, and the columns that move the thresholds or spread."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ordsvm._columns.variables import FUNCTION_NAMES, CallReader, Variable, place_in, suggestion
from ordsvm._errors import InputError
from ordsvm._io.table import Table
from ordsvm._io.text import fold, quoted
from ordsvm._warning import warn

Interaction = tuple[Variable, ...]  # one variable alone is a main effect

_ANY_COLUMN = "\0"  # It stands for the columns of `.` until the table is read.
_RANDOM = "random"  # the kind of the variable that stands for a random intercept
_FORMULA_OR_CALL = re.compile(
    rf"\s*(~|(\w+::)?({'|'.join(map(re.escape, FUNCTION_NAMES))})\(.*\)\s*$)"
)

# While a formula is read, a term is a set of variables, by their numbers. Terms keep their order.
_Term = frozenset[int]
_Terms = list[_Term]
_INTERCEPT: _Term = frozenset()

_MOST_PRODUCTS = 100_000  # that one operator may work through
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 3, ":": 4, "^": 5, "**": 5}
_TOKEN = re.compile(
    r"(?P<call>(?:\w+::)?[\w.]+\s*\(|\{)|(?P<number>\d+(?![\w.]))|(?P<name>`[^`]+`|[\w.]+)"
    r"|(?P<sign>\*\*|%in%|\|\||\S)"
)
_BRACKET_OR_QUOTED = re.compile(r"""[(){}]|`[^`]*`|"[^"]*"|'[^']*'""")


@dataclass(frozen=True)
class Statement:
    """A model as its user states it. Without a formula, the score has every column not `nominal`.

    An item of `nominal` or `scale` is a column, a function of one, or a formula such as `~ a * b`.
    A model that `has_errors` has standard errors: it is fitted with no penalty, to complete rows.
    """

    formula: str | None = None
    nominal: Sequence[str] = ()
    scale: Sequence[str] = ()
    has_errors: bool = False

    @property
    def has_terms(self) -> bool:
        """Whether any are stated. If not, the model is that of every column with no penalty."""
        return self.formula is not None or bool(self.nominal or self.scale)

    @cached_property
    def _sides(self) -> "_Sides":
        if self.formula is None:
            return _Sides([], [], [], [], has_intercept=True)
        return _read_formula(self.formula, [_ANY_COLUMN])

    @cached_property
    def response(self) -> Variable | None:
        left = self._sides.left
        if len(left) > 1 or any(len(term) > 1 or term[0].needs_numbers for term in left):
            raise InputError(f"The left of {quoted(self.formula)} must be one column, the target.")
        return left[0][0] if left else None

    @property
    def grouping_factors(self) -> list[tuple[str, ...]]:
        """The columns of each random intercept. `(1 | a/b)` makes two: a, and a with b."""
        return self._sides.grouping_factors

    @property
    def grouping_columns(self) -> list[str]:
        return [*dict.fromkeys(name for factor in self.grouping_factors for name in factor)]

    def target(self, given: Any) -> str:
        """The target's name, from the formula or as it was `given`. The two must agree."""
        if self.response is None and given is None:
            raise InputError("Name the target, or give a formula such as 'grade ~ age + region'.")
        if self.response and given is not None and fold(str(given)) != fold(self.response.column):
            raise InputError(
                f"The target is {quoted(given)}, but the formula's is "
                f"{quoted(self.response.column)}."
            )
        return self.response.column if self.response else str(given)

    def parts(self, columns: Sequence[str]) -> dict[str, list[Interaction]]:
        """The terms of the "score", "nominal" and "scale".

        `.` means the `columns`, but for those that group a random intercept.
        """
        grouping = set(map(fold, self.grouping_columns))
        columns = [name for name in columns if fold(name) not in grouping]
        score: list[Interaction] = [(Variable(name, name),) for name in columns]
        if self.formula is not None:
            score = _read_formula(self.formula, columns).right
        return {"score": score} | {
            part: [
                *dict.fromkeys(term for item in items for term in _terms_of(item, part, columns))
            ]
            for part, items in (("nominal", self.nominal), ("scale", self.scale))
        }

    @cached_property
    def variables(self) -> list[Variable]:
        """The variables that the fixed terms name, and so not those of `.`."""
        return [variable for variable in self._every_variable if variable.column != _ANY_COLUMN]

    @cached_property
    def takes_every_column(self) -> bool:
        return any(variable.column == _ANY_COLUMN for variable in self._every_variable)

    @cached_property
    def _every_variable(self) -> list[Variable]:
        parts = self.parts([_ANY_COLUMN]).values()
        return [*dict.fromkeys(variable for terms in parts for term in terms for variable in term)]

    def check(self, table: Table) -> None:
        """A misspelt name is refused, even one that the formula takes away."""
        for variable in [*self.variables, *self._sides.named]:
            if not table.has(variable.column):
                raise InputError(
                    f"The table has no column {quoted(variable.column)}, which is named "
                    f"{variable.place}.{suggestion(variable.column, table.names)}"
                )
        if not self._sides.has_intercept:
            warn("The thresholds stand in for an intercept, so the formula cannot take it away.")


def _terms_of(item: str, part: str, columns: Sequence[str]) -> list[Interaction]:
    """The terms of one item of `nominal` or `scale`."""
    if not _FORMULA_OR_CALL.match(item):
        return [(Variable(item, item, f"in {part}"),)]
    sides = _read_formula(item, columns)
    if any(variable.kind == "offset" for term in sides.right for variable in term):
        raise InputError(f"An offset belongs in the formula, and not in {part}.")
    if sides.grouping_factors:
        raise InputError(f"A random intercept belongs in the formula, and not in {part}.")
    return sides.right


class _Sides(NamedTuple):
    """`named` has every variable that is written, even one that the formula takes away."""

    left: list[Interaction]
    right: list[Interaction]  # the fixed terms
    grouping_factors: list[tuple[str, ...]]
    named: list[Variable]
    has_intercept: bool


class _Token(NamedTuple):
    kind: str  # "call", "number", "name", "sign" or "end"
    text: str
    start: int


def _read_formula(formula: str, columns: Sequence[str]) -> _Sides:
    """Turn text such as `y ~ (a + b)^2 - a:b` into lists of terms, with R's operators.

    `columns` are those that `.` means. As in R, terms of fewer variables come first. A parser for
    Python's formulas would not do, since R's names, calls and operators differ from Python's.
    """
    if not isinstance(formula, str) or not formula.strip():
        raise InputError(f"A formula is text such as 'grade ~ age + region', not {formula!r}.")
    try:
        return _Parser(formula, columns).sides()
    except (RecursionError, MemoryError):
        raise InputError("The formula is too long, or nested too deeply.") from None


class _Parser:
    """Reads by precedence climbing, and works out each operator as soon as it has both sides."""

    def __init__(self, formula: str, columns: Sequence[str], start: int = 0) -> None:
        self._formula, self._columns = formula, columns
        self._spellings = {fold(name): name for name in columns} | {name: name for name in columns}
        self._variables: list[Variable] = []
        self._numbers: dict[tuple[str, str], int] = {}
        self._named: list[Variable] = []
        self._has_intercept = True
        self._next = self._token_from(start)

    def sides(self) -> _Sides:
        left: _Terms = []
        right = [] if self._next.text == "~" else self._expression()
        if self._next.text == "~":
            self._take()
            left, right = right, self._expression()
        if self._next.kind != "end":
            raise self._unexpected(self._next)
        fixed, factors = [], []
        for term in self._interactions(right):
            random = next((variable for variable in term if variable.kind == _RANDOM), None)
            if random is None:
                fixed.append(term)
            elif len(term) == 1:
                factors.append(random.options["columns"])
            else:
                raise InputError(
                    f"The random intercept {random.place} cannot be part of an interaction. Add "
                    "it to the other terms with +."
                )
        return _Sides(self._interactions(left), fixed, factors, self._named, self._has_intercept)

    def _expression(self, precedence: int = 0) -> _Terms:
        """Reads up to the first operator that binds no more tightly than `precedence`."""
        is_signed = self._next.text in ("+", "-")
        terms = [] if is_signed else self._operand()
        while is_signed or _PRECEDENCE.get(self._next.text, 0) > precedence:
            operator, is_signed = self._take().text, False
            if operator in ("^", "**"):
                terms = self._power(terms)
                continue
            right = self._expression(max(precedence, _PRECEDENCE[operator]))
            if operator == "-" and _INTERCEPT in right:
                self._has_intercept = False
            terms = _combined(operator, terms, right)
        return terms

    def _operand(self) -> _Terms:
        token = self._take()
        if token.text == "(":
            terms = self._expression()
            if self._next.text in ("|", "||"):
                terms = self._random_intercepts(terms, token)
            if (closing := self._take()).text != ")":
                raise self._unexpected(closing)
            return terms
        if token.text == "1":
            return [_INTERCEPT]
        if token.text == "0":
            self._has_intercept = False
            return []
        if token.text == ".":
            place = place_in(self._formula, ".", token.start)
            return [self._term_of(Variable(name, name, place)) for name in self._columns]
        if token.kind == "call":
            variable = CallReader(token.text, self._formula, token.start).variable()
        elif token.kind == "name":
            name = token.text.strip("`")
            variable = Variable(name, name, place_in(self._formula, name, token.start))
        else:
            raise self._unexpected(token)
        self._named.append(variable)
        return [self._term_of(variable)]

    def _random_intercepts(self, effects: _Terms, opening: _Token) -> _Terms:
        """Reads the rest of `(1 | g)`, whose left side gave `effects`. Each factor is a term."""
        bar = self._take()
        if bar.text == "||":
            why = "|| is for random slopes, which are not supported. Write (1 | group)"
            raise self._fault(bar.start, why)
        zeros = re.compile(r"\b0\b").search(self._formula, opening.start, bar.start)
        if effects != [_INTERCEPT] or zeros:
            why = "random slopes are not supported, only random intercepts such as (1 | group)"
            raise self._fault(opening.start, why)

        # A parser of its own numbers the columns afresh, so a factor keeps their written order.
        inner = _Parser(self._formula, [_ANY_COLUMN], self._next.start)
        factors = inner._interactions(inner._expression())
        self._next = inner._next
        self._named += inner._named
        variables = [variable for factor in factors for variable in factor]
        if not factors or any(v.needs_numbers or v.column == _ANY_COLUMN for v in variables):
            why = "the groups after | must be columns, as in (1 | a), (1 | a/b) or (1 | a:b)"
            raise self._fault(bar.start, why)

        place, terms = f"at character {opening.start + 1} of {quoted(self._formula)}", []
        for factor in factors:
            columns = tuple(dict.fromkeys(variable.column for variable in factor))
            label = ":".join(sorted(map(fold, columns)))
            random = Variable(label, "", place, kind=_RANDOM, options={"columns": columns})
            terms.append(self._term_of(random))
        return terms

    def _power(self, terms: _Terms) -> _Terms:
        """All the interactions of the terms, up to the order that the next token gives."""
        exponent = self._take()
        if exponent.kind != "number" or len(exponent.text) > 9 or not int(exponent.text):
            raise self._fault(exponent.start, "a power of terms must be a whole number above zero")
        result = terms
        for _ in range(int(exponent.text) - 1):
            previous, result = result, _crossed(result, terms)
            if len(result) == len(previous):
                break
        return result

    def _term_of(self, variable: Variable) -> _Term:
        """A column is one variable in any letter case, unless the table has both spellings."""
        label = variable.label
        if label == variable.column:
            label = self._spellings.get(label) or self._spellings.get(fold(label), label)
        key = variable.kind, label
        if key not in self._numbers:
            self._numbers[key] = len(self._variables)
            self._variables.append(variable)
        return frozenset([self._numbers[key]])

    def _interactions(self, terms: _Terms) -> list[Interaction]:
        ordered = sorted((term for term in terms if term != _INTERCEPT), key=len)
        return [tuple(self._variables[number] for number in sorted(term)) for term in ordered]

    def _take(self) -> _Token:
        token = self._next
        self._next = self._token_from(token.start + len(token.text))
        return token

    def _token_from(self, start: int) -> _Token:
        """A call is one token, up to its closing bracket."""
        match = _TOKEN.search(self._formula, start)
        if match is None:
            return _Token("end", "", len(self._formula))
        if match.lastgroup != "call":
            return _Token(str(match.lastgroup), match[0], match.start())
        depth = 0
        for bracket in _BRACKET_OR_QUOTED.finditer(self._formula, match.start()):
            depth += (bracket[0] in ("(", "{")) - (bracket[0] in (")", "}"))
            if depth == 0:
                return _Token("call", self._formula[match.start() : bracket.end()], match.start())
        raise self._fault(match.end() - 1, "this bracket is never closed")

    def _unexpected(self, token: _Token) -> InputError:
        if token.kind == "end":
            return self._fault(token.start, "it ends before its last term or bracket does")
        if token.text in ("|", "||"):
            why = "a random intercept goes in brackets of its own, as in y ~ x + (1 | group)"
            return self._fault(token.start, why)
        why = f"{quoted(token.text)} cannot stand there"
        return self._fault(token.start, f"{why}. A name with spaces or signs goes in `backticks`")

    def _fault(self, start: int, why: str) -> InputError:
        formula = quoted(self._formula)
        return InputError(f"Cannot read the formula {formula} at character {start + 1}: {why}.")


def _combined(operator: str, left: _Terms, right: _Terms) -> _Terms:
    match operator:
        case "+":
            return _distinct([*left, *right])
        case "-":
            removed = set(right)
            return [term for term in left if term not in removed]
        case ":":
            return _crossed(left, right)
        case "*":
            return _distinct([*left, *right, *_crossed(left, right)])
        case "%in%":
            return _crossed(left, [_INTERCEPT.union(*right)])
        case _:  # a / b is a + b %in% a
            return _distinct([*left, *_combined("%in%", right, left)])


def _crossed(left: _Terms, right: _Terms) -> _Terms:
    """The products are counted first, since a short formula can ask for more than memory holds."""
    if len(left) * len(right) > _MOST_PRODUCTS:
        raise InputError("The formula has too many interactions.")
    return _distinct(first | second for first in left for second in right)


def _distinct(terms: Iterable[_Term]) -> _Terms:
    return list(dict.fromkeys(terms))
