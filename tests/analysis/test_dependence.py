import os
import textwrap
from collections import Counter
from itertools import product, starmap
from random import Random

import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import collect_accesses
from tvmscript_tx.analysis.arithmetic import NO_FACTS
from tvmscript_tx.analysis.dependence import (
    find_carried_dependence,
    find_dependence_between,
    find_reorder_dependence,
)
from tvmscript_tx.analysis.paths import entry_facts
from tvmscript_tx.ir import build

HEAD = """from tvm.script import tirx as T
@T.prim_func(s_tir=True)
def f(A: T.Buffer((64,), "float32"), M: T.Buffer((8, 8), "float32"), K: T.Buffer((64,), "int32")):
"""


def parse(body):
    function = tx.parse(HEAD + textwrap.indent(body, "    ") + "\n")
    return function, list(ir.find(function, ir.For)), entry_facts(function)


def verdict(dependence):
    return dependence and (dependence.kind if dependence.is_proved else "possible")


def test_accesses_come_in_order_and_see_through_views():
    function, _, facts = parse(
        "V = T.decl_buffer((8, 8), data=A.data)\n"
        "for i in range(8):\n"
        "    if i < 4:\n"
        "        V[i, 0] = M[K[i], 0]\n"
        'T.call_extern("void", "g", M.data)'
    )
    accesses = collect_accesses(function.body, facts)
    assert [(each.kind.name, each.storage.name, each.span.line) for each in accesses] == [
        ("VIEW", "A", 4),
        ("READ", "M", 7),
        ("READ", "K", 7),
        ("WRITE", "A", 7),
        ("ESCAPE", "M", 8),
    ]
    path = accesses[3].path
    assert path.facts.interval(path.loops[0].var) == (0, 3)
    assert path.ranges.interval(path.loops[0].var) == (0, 7)


MATCHED = 'with T.sblock("b"):\n    B = T.match_buffer(A[i * {} : i * {} + 4], (4,))\n    B[3] = B[0]'


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("A[i] = A[i] + M[0, 0]", None),
        ("A[i + 1] = A[i]", "flow"),
        ("A[i] = A[i + 1]", "anti"),
        ("A[i] = A[i + 8]", None),
        ("A[2 * i] = A[2 * i + 1]", None),
        ("A[0] = M[i, 0]", "output"),
        ("if i == 3:\n    A[0] = M[i, 0]", "possible"),
        ("A[K[i]] = 0.0", "possible"),
        ("A[i // 2] = 0.0", "possible"),
        ("M[i // 4, i % 4] = 0.0", None),
        ("M[i // 4, i % 2] = 0.0", "possible"),
        ("M[i // 4 * 2 + i % 2, i // 2 % 2] = 0.0", None),
        ("for j in range(8):\n    M[(i * 8 + j) // 8, j] = 0.0", None),
        ("for j in range(8):\n    A[i * 8 + j] = 0.0", None),
        ("for j in range(9):\n    A[i * 7 + j] = 0.0", "possible"),
        ("A[T.ramp(i * 4, 1, 4)] = T.Broadcast(0.0, 4)", None),
        ("A[T.ramp(i * 3, 1, 4)] = T.Broadcast(0.0, 4)", "possible"),
        ("B = T.alloc_buffer((1,))\nB[0] = A[i]\nA[i] = B[0]", None),
        ("V = T.decl_buffer((8, 8), data=A.data)\nV[i, 0] = A[i]", "possible"),
        ('T.call_extern("void", "g", T.address_of(A[i]))', "possible"),
        (MATCHED.format(4, 4), None),
        (MATCHED.format(3, 3), "flow"),
    ],
)
def test_what_a_loop_carries(body, expected):
    _, loops, facts = parse("for i in range(8):\n" + textwrap.indent(body, "    "))
    assert verdict(find_carried_dependence(loops[0], facts)) == expected


def test_a_dependence_names_its_lines():
    _, [loop], facts = parse("for i in range(8):\n    M[i, 0] = A[i]\n    A[i + 1] = 0.0")
    expected = "an element of `A` that is written in line 6 is read in line 5 afterwards"
    assert str(find_carried_dependence(loop, facts)) == expected


@pytest.mark.parametrize(
    ("body", "is_legal"),
    [("A[i] += M[i, j]", True), ("M[i + 1, j] = M[i, j]", True), ("M[i + 1, j] = M[i, j + 1]", False)],
)
def test_interchange(body, is_legal):
    _, loops, facts = parse(f"for i, j in T.grid(7, 7):\n    {body}")
    assert (find_reorder_dependence(loops, [loops[1].var, loops[0].var], facts) is None) == is_legal


@pytest.mark.parametrize(("read", "is_free"), [("A[j + 8]", True), ("A[j + 7]", False), ("M[1, j]", True)])
def test_statements_change_places(read, is_free):
    _, loops, facts = parse(f"for i in range(8):\n    A[i] = 0.0\nfor j in range(8):\n    M[0, j] = {read}")
    assert (find_dependence_between(*loops, facts) is None) == is_free


def random_index(random, depth):
    if depth == 0:
        return random.choice(["i", "i", "j", "k", str(random.randrange(4))])
    a, b, number = random_index(random, depth - 1), random_index(random, depth - 1), random.randint(1, 6)
    return random.choice(
        [a, f"({a} * {number} + {b})", f"({a} - {b})", f"({a} // {number})", f"({a} % {number})"]
    )


def test_verdicts_agree_with_brute_force():
    random, seen = Random(0), Counter()
    variables = {name: build.variable(name) for name in "ijk"}
    buffer = build.new_buffer("M", [64, 64], ir.DType("int32"))
    for _ in range(int(os.environ.get("DEPENDENCE_CASES", 200))):
        row, column = random_index(random, 2), random_index(random, 2)
        texts = [f"{row}, {column}", f"{row} + {random.choice([0, 0, 1])}, {random.choice([column, 'j'])}"]
        stored, loaded = ([build.as_expr(each) for each in eval(text, dict(variables))] for text in texts)
        body, nest = build.store(buffer, stored, build.load(buffer, *loaded)), []
        for name, extent in ("k", 2), ("j", 3), ("i", 6):
            nest.insert(0, body := build.loop(variables[name], extent, body))
        points = list(product(range(6), range(3), range(2)))
        writes, reads = (list(starmap(eval(f"lambda i, j, k: ({text})"), points)) for text in texts)
        conflicts = [
            sorted([points[a], points[b]])
            for a, b in product(range(len(points)), repeat=2)
            if writes[a] in (writes[b], reads[b])
        ]
        found = find_carried_dependence(nest[0], NO_FACTS)
        if found is None or found.is_proved:
            assert any(a[0] != b[0] for a, b in conflicts) == bool(found), texts
        if not find_reorder_dependence(nest, [variables[name] for name in "kji"], NO_FACTS):
            assert all(a[::-1] <= b[::-1] for a, b in conflicts), texts
        seen[found and found.is_proved] += 1
    assert min(seen[None], seen[True], seen[False]) > 5
