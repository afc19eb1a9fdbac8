"""Counts how many one-token mistakes in the corpus's kernels `check` reports.

A slip is kept only if the script still builds, and then fails the calls that the corpus records for it.
`--plant` finds them by running; without it, the stored ones are only checked.
"""

import argparse
import ast
import io
import json
import os
import random
import tempfile
import tokenize
from collections import Counter, defaultdict
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tvmscript_tx as tx
from tests.corpus import run as corpus
from tests.fuzzing import batches
from tvmscript_tx.builder.base import collect_warnings

CORPUS = Path(corpus.__file__).parent
STORED = Path(__file__).with_suffix(".jsonl")
_FAMILIES = ("authored", "classic", "gpu", "lowered", "ops", "scheduled")
_DECLARATIONS = ("reads", "writes", "func_attr", "block_attr", "sblock_attr", "match_buffer")
_CONFUSED = {
    "operator": ["+ -", "* +", "* /", "// %", "+= =", "-= +="],
    "comparison": ["< <=", "> >=", "< >", "== !=", "and or"],
    "function": ["max min", "min_value max_value", "exp log", "sqrt rsqrt", "floor ceil"],
    "axis kind": ["spatial reduce", "S R"],
    "loop kind": ["serial parallel", "unroll vectorized"],
}


class Slip(NamedTuple):
    script: str
    line: int
    column: int
    old: str
    new: str
    kind: str

    def write(self, folder):
        lines = (CORPUS / self.script).read_text(encoding="utf-8").split("\n")
        line = lines[self.line - 1]
        assert line.startswith(self.old, self.column), f"{self.script} has changed: plant the slips again"
        lines[self.line - 1] = line[: self.column] + self.new + line[self.column + len(self.old) :]
        path = Path(folder, "slip.py")
        path.write_text("\n".join(lines), encoding="utf-8")
        return path


@cache
def _kernel_scripts():
    cases = (path for family in _FAMILIES for path in sorted(CORPUS.glob(f"{family}/*.json")))
    return [path.with_suffix(".py") for path in cases if not json.loads(path.read_text()).get("relax")]


def _possible_slips(path):
    """For each token of a kernel's body that can slip, the ways in which it can."""
    text = path.read_text(encoding="utf-8")
    try:
        functions = [each for each in ast.walk(ast.parse(text)) if isinstance(each, ast.FunctionDef)]
    except SyntaxError:  # It needs a newer Python.
        return
    tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    for function in (each for each in functions if each.decorator_list):
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        subscripts = [each for each in nodes if isinstance(each, ast.Subscript)]
        read = {each.id for each in nodes if isinstance(each, ast.Name)}
        bound = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
        buffers = {each.value.id for each in subscripts if isinstance(each.value, ast.Name)}
        names = {"buffer": buffers, "variable": (bound & read) - buffers}
        lines = set(range(function.body[0].lineno, function.end_lineno + 1))
        for call in (each for each in nodes if isinstance(each, ast.Call)):
            if getattr(call.func, "attr", None) in _DECLARATIONS:
                lines -= set(range(call.lineno, call.end_lineno + 1))
        for token in (each for each in tokens if each.start[0] in lines):
            script = path.relative_to(CORPUS).as_posix()
            if ways := [Slip(script, *token.start, token.string, *each) for each in _confuse(token, names)]:
                yield ways


def _confuse(token, names):
    """Each token that could stand for this one, with the kind of that mistake."""
    word = token.string
    if token.type == tokenize.NUMBER:
        if word.isdigit():
            return [(str(int(word) + step), "integer") for step in (-1, 1) if int(word) + step >= 0]
        return [("0.0" if ast.literal_eval(word) else "1.0", "float")]
    if token.type == tokenize.STRING and word[1:-1] and set(word[1:-1]) <= set("SR"):
        flip = {"S": "R", "R": "S"}
        return [(word[:at] + flip[word[at]] + word[at + 1 :], "axis kind") for at in range(1, len(word) - 1)]
    for kind, alike in names.items():
        if word in alike:
            return [(other, kind) for other in sorted(alike - {word})]
    pairs = ((set(pair.split()), kind) for kind, each in _CONFUSED.items() for pair in each)
    return [((pair - {word}).pop(), kind) for pair, kind in pairs if word in pair and word != "="]


def draw(seed):
    """A script, a token of it and its replacement, each chosen evenly."""
    choose = random.Random(seed).choice
    while not (tokens := list(_possible_slips(choose(_kernel_scripts())))):
        pass
    return choose(choose(tokens))


def _try_slip(seed, counts):
    slip = draw(seed)
    stem = CORPUS / slip.script
    case = json.loads(stem.with_suffix(".json").read_text())
    arrays = np.load(stem.with_suffix(".npz")) if stem.with_suffix(".npz").exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        try:
            library = tx.compile(getattr(tx.load(slip.write(folder)), case["object"]), schedule=False)
            calls = [(library[call["function"]], call) for call in case["calls"]]
        except tx.ScriptError:
            return
        try:
            for function, call in calls:
                corpus.run_call(function, call, arrays)
        except AssertionError:
            counts["wrong values"] = 1
        except (IndexError, ZeroDivisionError):
            counts["raises"] = 1


def plant(first_seed):
    """Yield the distinct slips that change a result, each with its effect."""
    seen = set()
    for seed, counts, _ in batches.run(_try_slip, range(first_seed, first_seed + 100_000)):
        if counts and (slip := draw(seed)) not in seen:
            seen.add(slip)
            yield [*slip, *counts]


@cache
def _findings(path):
    """The code and the line of all that `check` says about a script."""
    with collect_warnings() as found:
        try:
            tx.load(path)
        except tx.ScriptError as error:
            found += error.diagnostics
    return {(each.code, each.span.line) for each in found}


def measure(rows, verbose):
    """A slip counts as reported if its script gets a finding that the original does not."""
    outcomes = defaultdict(Counter)
    for *fields, effect in rows:
        slip = Slip(*fields)
        with tempfile.TemporaryDirectory() as folder:
            new = _findings(slip.write(folder)) - _findings(CORPUS / slip.script)
        for group in slip.kind, f"all that give {effect}" if effect != "raises" else "all that raise", "all":
            outcomes[group][bool(new)] += 1
        if verbose and not new:
            print(f"missed {slip.script}:{slip.line}:{slip.column + 1}: {slip.old} -> {slip.new} ({effect})")
    for group, counts in sorted(outcomes.items(), key=lambda item: -item[1].total()):
        print(f"{group}: {counts[True]} of {counts.total()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plant", type=int, metavar="COUNT", help="find this many slips, and store them")
    parser.add_argument("--first", type=int, default=0, help="the first seed to plant from")
    parser.add_argument("--file", type=Path, default=STORED, help="where the slips are stored")
    parser.add_argument("-v", "--verbose", action="store_true", help="list those that are missed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache_folder:
        os.environ["TVMSCRIPT_TX_CACHE"] = cache_folder
        if options.plant:
            batches.warm_up()
            rows = islice(plant(options.first), options.plant)
            options.file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        measure(map(json.loads, options.file.read_text().splitlines()), options.verbose)


if __name__ == "__main__":
    main()
