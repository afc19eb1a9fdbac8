"""Mutates corpus scripts. Each mutant must build, or get a diagnostic with a position in it.

Only script definitions change, and only by words of other definitions, so no mutant reaches the host's
files or processes. No mutant is called.
"""

import ast
import io
import keyword
import random
import re
import tempfile
import tokenize
import traceback
from functools import cache
from pathlib import Path
from typing import NamedTuple

import tvmscript_tx as tx
from tests.fuzzing import batches
from tests.fuzzing.batches import Fault, crash
from tests.fuzzing.differential import assert_round_trip
from tests.fuzzing.numerics import DTYPES
from tvmscript_tx.ir import BaseFunc, IRModule

CORPUS = Path(__file__).parent.parent / "corpus"
_LONGEST = 6000
_DECORATOR = re.compile(r"\w+\.(prim_func|function|ir_module|macro|inline|jit)\b")
_NUMBERS = ["0", "1", "-1", "2", "3", "7", "64", "65536", "2147483648", "18446744073709551616"]
_NUMBERS += ["0.5", "-0.0", "1e400", "1j"]
_STRINGS = ['""', '"n"', '"n +"', '"S"', '"é\\n%{"', 'b"x"', '"handle"', '"int4"', '"float32x4"']
_STRINGS += [f'"{dtype}"' for dtype in DTYPES]
_ODD_VALUES = [
    "None",
    "True",
    "...",
    "()",
    "[]",
    "{}",
    "[1, 2]",
    "(0,)",
    "T",
    "lambda: 0",
    *_NUMBERS[:5],
    '"x"',
]
_OPERATORS = [
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "<",
    "==",
    ">=",
    "&",
    "|",
    "@",
    "=",
    "+=",
    ",",
    ":",
    "and",
    "is",
    "in",
]
_STATEMENTS = [
    "break",
    "continue",
    "return",
    "return 1",
    "pass",
    "if True:",
    "while False:",
    "else:",
    "assert 0",
]


class Piece(NamedTuple):
    """A stretch of one line. Both count from zero."""

    line: int
    start: int
    end: int
    text: str


class Original(NamedTuple):
    lines: list[str]
    inside: list[int]
    """The lines of its script definitions."""
    tokens: list[Piece]
    expressions: list[Piece]


@cache
def _paths():
    paths = sorted(CORPUS.glob("*/*.py"))
    return [each for each in paths if each.stat().st_size < _LONGEST and "wrong" not in each.parent.name]


@cache
def _original(path):
    """None for a file that can do more than compute, or that needs a newer Python to take apart."""
    text = path.read_text(encoding="utf-8")
    if not text.isascii() or re.search(r"import numpy|def \w+\[", text):
        return None
    nodes = list(ast.walk(ast.parse(text)))
    inside = {
        line
        for node in nodes
        for decorator in getattr(node, "decorator_list", ())
        if _DECORATOR.match(ast.unparse(decorator))
        for line in range(decorator.lineno - 1, node.end_lineno)
    }
    lines = text.split("\n")
    words = [each for each in tokenize.generate_tokens(io.StringIO(text).readline) if each.string.strip()]
    tokens = [(*each.start, *each.end) for each in words if each.type != tokenize.COMMENT]
    expressions = [
        (e.lineno, e.col_offset, e.end_lineno, e.end_col_offset) for e in nodes if isinstance(e, ast.expr)
    ]

    def pieces(places):
        kept = [
            (line - 1, start, end) for line, start, last, end in places if line == last and line - 1 in inside
        ]
        return [Piece(line, start, end, lines[line][start:end]) for line, start, end in kept]

    return Original(lines, sorted(inside), pieces(tokens), pieces(expressions)) if inside else None


def mutant(random):
    """The text of a corpus script with one or two changes."""

    def draw():
        while (original := _original(random.choice(_paths()))) is None:
            pass
        return original

    original, donor = draw(), draw()
    lines = list(original.lines)
    kinds = [
        _token,
        _token,
        _literal,
        _literal,
        _expression,
        _expression,
        _expression,
        _attribute,
        _line,
        _line,
    ]
    for _ in range(random.choice((1, 1, 1, 2))):
        line, text = random.choice(kinds)(random, original, donor)
        lines[line] = text
    return "\n".join(lines)


# Each kind of mutation gives the number of a line, and what takes its place.


def _replaced(original, piece, text):
    line = original.lines[piece.line]
    return piece.line, line[: piece.start] + text + line[piece.end :]


def _token(random, original, donor):
    def sort(token):
        return token.text.isidentifier() and not keyword.iskeyword(token.text)

    token = random.choice([each for each in original.tokens if each.text not in "()[],."])
    alike = [each.text for each in original.tokens if sort(each)] if sort(token) else _OPERATORS
    if random.randrange(6) == 0:
        token, alike = random.choice(original.tokens), ["", random.choice(donor.tokens).text]
    return _replaced(original, token, random.choice(alike))


def _literal(random, original, donor):
    token = random.choice(
        [each for each in original.tokens if each.text[0] in '0123456789"'] or original.tokens
    )
    return _replaced(original, token, random.choice(_STRINGS if token.text[0] == '"' else _NUMBERS))


def _expression(random, original, donor):
    piece, other = random.choice(original.expressions), random.choice(original.expressions).text
    wrapped = random.choice(
        ("-{}", "not {}", "{}[0]", "{}[0:2]", "{}()", "[{}]", "*{}", "({}, 1)", "{}.shape")
    )
    choices = [
        other,
        other,
        random.choice(_ODD_VALUES),
        random.choice(_ODD_VALUES),
        wrapped.format(piece.text),
    ]
    return _replaced(original, piece, random.choice([*choices, random.choice(donor.expressions).text]))


def _attribute(random, original, donor):
    """Another function of the same namespace, on the same arguments."""
    from tvmscript_tx.script import relax, tirx

    namespaces = {"T": tirx, "R": relax, "R.nn": relax.nn}
    names = [each for each in original.expressions if each.text.rpartition(".")[0] in namespaces]
    if not names:
        return _token(random, original, donor)
    piece = random.choice(names)
    prefix = piece.text.rpartition(".")[0]
    name = random.choice([each for each in dir(namespaces[prefix]) if not re.match(r"_|.*\dx\d", each)])
    return _replaced(original, piece, f"{prefix}.{name}")


def _line(random, original, donor):
    number = random.choice(original.inside)
    line = original.lines[number]
    source = random.choice((original, original, donor))
    other = random.choice(
        (source.lines[random.choice(source.inside)].strip(),) * 3 + (random.choice(_STATEMENTS),)
    )
    added = line[: len(line) - len(line.lstrip())] + other
    return number, random.choice(
        ("", "", added, f"{added}\n{line}", f"{added}\n{line}", f"{line}\n{line}", line[4:], f"    {line}")
    )


def check(text, counts, compiles):
    """Raise `Fault` unless `text` is refused at a place in it, or builds, prints and, if asked, compiles."""
    counts["mutants"] += 1
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mutant.py")
        path.write_text(text, encoding="utf-8")
        module = _attempt(path, text, lambda: tx.load(path))
        counts["built" if module else "refused" if _is_python(text) else "refused as not Python"] += 1
        for ir in [] if module is None else vars(module).values():
            if isinstance(ir, IRModule | BaseFunc):
                assert_round_trip(ir, text)
                if compiles:
                    done = _attempt(path, text, lambda: _compiled(ir))  # noqa: B023
                    counts["refused by the compiler" if done is None else "compiled"] += 1


def _is_python(text):
    try:
        return bool(ast.parse(text))
    except SyntaxError:
        return False


def _compiled(ir):
    library = tx.compile(ir)
    return [library[name] for name in library]


def _attempt(path, text, step):
    """What `step` gives, or None if it refuses the script as it should."""
    try:
        return step()
    except tx.ScriptError as error:
        lines = text.split("\n")
        for file, line, column, *_ in (each.span for each in error.diagnostics):
            if (
                file != str(path)
                or not 1 <= line <= len(lines)
                or not 1 <= column <= len(lines[line - 1]) + 1
            ):
                raise Fault("a diagnostic has no position", f"{error}\n{text}") from None
        if not error.diagnostics:
            raise Fault("an error has no diagnostic", text) from None
        if _is_our_slip(error):
            fault = crash(error.__cause__, f"{error}\n{text}")
            raise Fault(f"a diagnostic only repeats {fault.kind}", fault.detail) from None
    except Exception as error:
        raise crash(error, text) from error
    return None


def _is_our_slip(error):
    """Whether the product tripped over a bad value, and only passed on Python's message."""
    cause = error.__cause__
    if not isinstance(
        cause, AssertionError | AttributeError | LookupError | StopIteration | NotImplementedError
    ):
        return False
    place = traceback.extract_tb(cause.__traceback__)[-1]
    return Path(place.filename).is_relative_to(Path(tx.__file__).parent) and not place.line.startswith(
        "raise"
    )


def case(seed, counts):
    """A third of the mutants that build are also compiled."""
    check(mutant(random.Random(seed)), counts, compiles=seed % 3 == 0)


if __name__ == "__main__":
    batches.main(case, __doc__)
