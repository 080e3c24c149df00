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

QUOTED = r"'(?:[^'\n]|'')*'[nx]?"
RESERVED = {"_N_", "_ERROR_", "_ALL_", "_NUMERIC_", "_CHARACTER_"}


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
    def checked(*operands):
        if None in operands:
            return None
        try:
            result = function(*operands)
        except (ArithmeticError, ValueError):
            return None
        return result if math.isfinite(result) else None

    return checked


def comparison(function):
    def key(x):
        return -math.inf if x is None else x.rstrip(" ") if isinstance(x, str) else x

    return lambda left, right: function(key(left), key(right))


def present(values):
    return sorted(x for x in values if x is not None)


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
    "compbl": lambda text: re.sub(" +", " ", text),
    "tranwrd": str.replace,
    "translate": lambda text, new, old: text.translate(str.maketrans(old, new)),
    "prxmatch": lambda pattern, text: re.search(pattern.split("/")[1], text),
    "prxchange": lambda rule, times, text: re.sub(rule.split("/")[1], r"\1", text, count=times),
    "is_among": lambda key, *values: any(comparison(operator.eq)(key, x) for x in values),
    "vtype": lambda x: "C" if isinstance(x, str) else "N",
    "whichc": lambda key, *texts: key.rstrip(" ") in texts,
    "smallest": lambda k, *values: [*present(values), *[None] * k][k - 1],
    "max": lambda *values: max(present(values), default=None),
    "min": lambda *values: min(present(values), default=None),
    "abs": arithmetic(abs),
    **{x: arithmetic(getattr(math, x)) for x in ("floor", "exp", "log", "sqrt", "cos", "sin")},
}


class SasOperators(ast.NodeTransformer):
    def visit_BinOp(self, node):
        return self.call(node.op, node.left, node.right)

    def visit_Compare(self, node):
        return self.call(*node.ops, node.left, *node.comparators)

    def call(self, kind, *operands):
        return ast.Call(ast.Name(type(kind).__name__, ast.Load()), [*map(self.visit, operands)], [])


class Variables(dict):
    """One row's. `lengths` has the bytes of each text variable, and None for a numeric one."""

    def __init__(self, row, lengths):
        super().__init__(row)
        self.lengths = lengths

    def __setitem__(self, name, value):
        length = self.lengths.setdefault(name, len(value) if isinstance(value, str) else None)
        if length is None:
            value = None if isinstance(value, str) else value
        else:
            value = ("" if value is None else str(value)).encode()[:length].decode(errors="ignore")
        super().__setitem__(name, value)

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
    written = []
    for row in rows:
        variables = Variables(row, lengths)
        exec(step.code, names | {"row": variables})
        assert not step.dropped - {x for x in step.dropped if x in lengths or x.startswith("_")}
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
        tree = SasOperators().visit(ast.parse("\n".join(lines)))
        self.code = compile(ast.fix_missing_locations(tree), "step", "exec")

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
            return f"if (selected := {self.expression(match[1])}) or True:"
        if match := re.fullmatch(r"when \((.*?)\) (.+)", statement):
            return f"if is_among(selected, {self.expression(match[1])}): {self.as_python(match[2])}"
        if match := re.fullmatch(r"call missing\((.+)\)", statement):
            return " = ".join([*map(self.expression, match[1].split(", ")), "None"])
        return " = ".join(map(self.expression, statement.split(" = ", 1)))

    def expression(self, text):
        def quoted(match):
            token = self.tokens[int(match[1])]
            return f"row[{unquoted(token)!r}]" if token.endswith("n") else repr(unquoted(token))

        text = text.replace(" = ", " == ").replace("||", "|")
        text = re.sub(r"\b(_\w+)(?![\w{])", r"row['\1']", text)
        return re.sub(r"\0(\d+)\0", quoted, text.replace("{", "(").replace("}", ")"))
