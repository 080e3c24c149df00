"""SAS's documented rules for a program's text, and a reader of the statements that we write.

This is not SAS. It shows that the program says what we mean it to say, under these of its rules:

- A missing number, which is None here, is less than every other. Arithmetic on it is missing, and
  so is a result that is undefined or too large. MAX, MIN and SMALLEST skip it.
- A variable keeps the type and length with which it first appears, which may be in the input.
- Trailing blanks do not count when text is compared.
- DROP takes effect before RENAME.
"""

import ast
import math
import operator
import re
from functools import lru_cache, partial

QUOTED = r"'(?:[^'\n]|'')*'[nx]?"
RESERVED = {"_N_", "_ERROR_", "_ALL_", "_NUMERIC_", "_CHARACTER_"}

# The same few texts pass through the same statements on row after row.
remembered = lru_cache(maxsize=4096, typed=True)


def check_rules(program):
    assert max(len(line.encode()) for line in program.splitlines()) <= 136, "line length"
    code = re.sub(QUOTED, "\0", program)
    assert not re.search(r"['\"&%]", code), "an open quote, or a macro trigger"
    assert not re.search(r"\0\w", code), "a letter after a quote changes the constant's type"
    assert code.isascii()
    assert code.count("/*") == code.count("*/") == 1, "comments"
    assert len(re.findall(r"\b(do;|select\s)", code)) == code.count("end;"), "blocks"
    for token in re.findall(QUOTED, program):
        assert len(token.encode()) <= 262, "a long quoted string"
        if token.endswith("n"):
            name = unquoted(token)
            assert len(name.encode()) <= 32, "name length"
            assert name.upper() not in RESERVED, "a reserved name"
            is_plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
            assert is_plain or "options validvarname=any;" in program, "special characters"


def unquoted(token):
    text = token[1 : token.rindex("'")].replace("''", "'")
    return bytes.fromhex(text).decode() if token.endswith("x") else text


def arithmetic(function):
    def checked(left, right):
        if left is None or right is None:
            return None
        try:
            result = function(left, right)
        except (ArithmeticError, ValueError):
            return None
        return result if math.isfinite(result) else None

    return checked


def of_one_number(function):
    return partial(arithmetic(lambda _, x: function(x)), 0)


def comparable(x):
    return -math.inf if x is None else x.rstrip(" ") if isinstance(x, str) else x


def comparison(function):
    def compared(left, right):
        if left is None or right is None or isinstance(left, str):
            return function(comparable(left), comparable(right))
        return function(left, right)

    return compared


def present(values):
    return sorted([x for x in values if x is not None])


# Python's operators are replaced by calls of these, which go by the names of its syntax nodes.
OPERATORS = {
    "Add": arithmetic(operator.add),
    "Sub": arithmetic(operator.sub),
    "Mult": arithmetic(operator.mul),
    "Div": arithmetic(operator.truediv),
    "Pow": arithmetic(math.pow),
    "BitOr": operator.add,  # stands for ||
    "Eq": comparison(operator.eq),
    "Lt": comparison(operator.lt),
    "LtE": comparison(operator.le),
    "Gt": comparison(operator.gt),
    "GtE": comparison(operator.ge),
}
FUNCTIONS = {
    "missing": lambda x: x is None or (isinstance(x, str) and not x.strip(" ")),
    "nmiss": lambda *values: values.count(None),
    "ifn": lambda test, if_true, if_false: if_true if test else if_false,
    "cats": lambda x: x if isinstance(x, str) else f"{x:.11g}".upper(),
    "strip": lambda text: text.strip(" "),
    "compbl": remembered(lambda text: re.sub(" +", " ", text)),
    "tranwrd": str.replace,
    "translate": remembered(lambda text, new, old: text.translate(str.maketrans(old, new))),
    "prxmatch": remembered(lambda pattern, text: re.search(pattern.split("/")[1], text)),
    "prxchange": remembered(
        lambda rule, times, text: re.sub(rule.split("/")[1], r"\1", text, count=times)
    ),
    "comparable": comparable,
    "vtype": lambda x: "C" if isinstance(x, str) else "N",
    "whichc": lambda key, *texts: key.rstrip(" ") in texts,
    "smallest": lambda k, *values: [*present(values), *[None] * k][k - 1],
    "max": lambda *values: max(present(values), default=None),
    "min": lambda *values: min(present(values), default=None),
    "abs": of_one_number(abs),
    **{x: of_one_number(getattr(math, x)) for x in ("floor", "exp", "log", "sqrt", "cos", "sin")},
}
NOWHERE = {"lineno": 1, "col_offset": 0}


def with_sas_operators(node):
    """Python's syntax tree, with a call in place of each operator."""
    kind = type(node)
    if kind is ast.BinOp:
        return operator_call(node.op, node.left, node.right)
    if kind is ast.Compare and not isinstance(node.ops[0], ast.In):
        return operator_call(*node.ops, node.left, *node.comparators)
    if kind is list:
        return [*map(with_sas_operators, node)]
    if isinstance(node, ast.AST) and kind not in (ast.Constant, ast.Name, ast.Subscript):
        for field in node._fields:
            setattr(node, field, with_sas_operators(getattr(node, field)))
    return node


def operator_call(kind, *operands):
    function = ast.Name(type(kind).__name__, ast.Load(), **NOWHERE)
    return ast.Call(function, [*map(with_sas_operators, operands)], [], **NOWHERE)


def as_number(value):
    return None if isinstance(value, str) else value


def as_text(length, value):
    return ("" if value is None else str(value)).encode()[:length].decode(errors="ignore")


class Conversions(dict):
    """For each variable, the function that gives a value the variable's type and length."""

    def __init__(self, lengths):
        self.lengths = lengths

    def __missing__(self, name):
        def first_assignment(value):
            length = self.lengths.setdefault(name, len(value) if isinstance(value, str) else None)
            self[name] = as_number if length is None else remembered(partial(as_text, length))
            return self[name](value)

        return first_assignment


class Variables(dict):
    """One row's. `lengths` has the bytes of each text variable, and None for a numeric one."""

    def __init__(self, row, lengths):
        super().__init__(row)
        self.lengths = lengths

    def __missing__(self, name):
        assert name in self.lengths or name.startswith("_"), f"{name} is uninitialized"
        return None if self.lengths.get(name) is None else " "


def run(program, rows, date_format="DATE"):
    """The rows that the step writes. None is a missing value."""
    step, lengths = Step(program), {}
    for name in rows[0] if rows else ():
        texts = [row[name].encode() for row in rows if isinstance(row[name], str)]
        lengths[name] = max(1, *map(len, texts)) if texts else None
    lengths = step.lengths | lengths
    names = OPERATORS | FUNCTIONS | step.arrays | {"vformatn": lambda _: date_format.ljust(32)}
    names["conversions"] = Conversions(lengths)
    must_exist = {x for x in step.dropped if not x.startswith("_")}
    written = []
    for row in rows:
        variables = names["row"] = Variables(row, lengths)
        exec(step.code, names)
        assert must_exist <= lengths.keys(), "a dropped variable does not exist"
        kept = [x for x in dict.fromkeys([*variables, *step.renamed]) if x not in step.dropped]
        written.append({step.renamed.get(x, x): variables[x] for x in kept})
        assert len(written[-1]) == len(kept), "a variable is renamed to one that exists"
    return written


class Step:
    """A DATA step as Python's `code`, and what its declarations say."""

    def __init__(self, program):
        self.lengths, self.dropped, self.renamed, self.arrays = {}, set(), {}, {}
        self.tokens = []
        text = re.sub(QUOTED, self.set_aside, program).partition("data scored;")[2]
        lines, depth = [], 0
        for statement in (" ".join(part.split()) for part in text.split(";")):
            if statement == "end":
                depth -= 1
            elif not self.declares(statement):
                lines.append(" " * depth + self.as_python(statement))
                depth += statement.endswith(" do") or statement.startswith("select ")
        self.code = compile(with_sas_operators(ast.parse("\n".join(lines))), "step", "exec")

    def set_aside(self, match):
        self.tokens.append(match[0])
        return f"\0{len(self.tokens) - 1}\0"

    def name(self, word):
        return unquoted(self.tokens[int(word.strip("\0"))]) if "\0" in word else word

    def declares(self, statement):
        keyword, _, rest = statement.partition(" ")
        if keyword == "length":
            for names, dollar, length in re.findall(r"(.+?) (\$ )?(\d+)(?: |$)", rest):
                for name in map(self.name, names.split()):
                    self.lengths.setdefault(name, int(length) if dollar else None)
        elif keyword == "drop":
            self.dropped.update(map(self.name, rest.split()))
        elif keyword == "rename":
            self.renamed.update(map(self.name, pair.split("=")) for pair in rest.split())
        elif array := re.fullmatch(r"array (\w+)\{(\d+)\} _temporary_ \((.*)\)", statement):
            items = [*map(float, array[3].split())]
            assert len(items) == int(array[2]), "an array's length"
            self.arrays[array[1]] = lambda place: items[int(place) - 1]  # SAS counts from 1
        else:
            return bool(re.match(r"set |if 0 then set |otherwise$|run$|$", statement))
        return True

    def as_python(self, statement):
        if statement == "do":
            return ""
        if match := re.fullmatch(r"(else )?if (.+?) then (.+)", statement):
            keyword = "elif" if match[1] else "if"
            return f"{keyword} {self.expression(match[2])}: {self.as_python(match[3])}"
        if match := re.fullmatch(r"else (.+)", statement):
            return f"else: {self.as_python(match[1])}"
        if match := re.fullmatch(r"select (.+)", statement):
            return f"if (selected := comparable({self.expression(match[1])})) or True:"
        if match := re.fullmatch(r"when \((.*?)\) (.+)", statement):
            adjacent = match[1].replace("||", " ")  # Python joins texts that stand side by side.
            constants = ast.literal_eval(f"[{self.expression(adjacent)}]")
            return f"if selected in {[*map(comparable, constants)]}: {self.as_python(match[2])}"
        if match := re.fullmatch(r"call missing\((.+)\)", statement):
            return "; ".join(self.assignment(word, "None") for word in match[1].split(", "))
        word, is_assignment, value = statement.partition(" = ")
        return self.assignment(word, value) if is_assignment else self.expression(statement)

    def assignment(self, word, value):
        variable = self.expression(word)
        return f"{variable} = conversions{variable.removeprefix('row')}({self.expression(value)})"

    def expression(self, text):
        def quoted(match):
            token = self.tokens[int(match[1])]
            return f"row[{unquoted(token)!r}]" if token.endswith("n") else repr(unquoted(token))

        text = text.replace(" = ", " == ").replace("||", "|")
        text = re.sub(r"\b(_\w+)(?![\w{])", r"row['\1']", text)
        return re.sub(r"\0(\d+)\0", quoted, text.replace("{", "(").replace("}", ")"))
