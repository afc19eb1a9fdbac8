"""The index simplifier, against brute force and on the forms that loop transformations leave."""

import itertools
import random

import pytest

from tvmscript_tx import structural_equal
from tvmscript_tx.analysis.arithmetic import NO_FACTS
from tvmscript_tx.ir import build as b
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.dtype import FLOAT32, INT32, INT64, DType

i, j, k, n = (b.variable(name, INT32) for name in "ijkn")
MEANINGS = {
    e.Add: lambda x, y: x + y,
    e.Sub: lambda x, y: x - y,
    e.Mul: lambda x, y: x * y,
    e.FloorDiv: lambda x, y: x // y,
    e.FloorMod: lambda x, y: x % y,
    e.Div: b.truncated_quotient,
    e.Mod: lambda x, y: x - y * b.truncated_quotient(x, y),
    e.Min: min,
    e.Max: max,
    e.LT: lambda x, y: x < y,
    e.LE: lambda x, y: x <= y,
    e.GT: lambda x, y: x > y,
    e.GE: lambda x, y: x >= y,
    e.EQ: lambda x, y: x == y,
    e.NE: lambda x, y: x != y,
}


def evaluate(value, at):
    if isinstance(value, e.Var):
        return at[value]
    if isinstance(value, e.IntImm):
        return value.value
    if isinstance(value, e.Cast):
        return value.dtype.wrap(evaluate(value.value, at))
    return value.dtype.wrap(int(MEANINGS[type(value)](evaluate(value.a, at), evaluate(value.b, at))))


def random_index(rng, depth):
    def number(*choices):
        return b.as_expr(rng.choice(choices))

    if depth == 0:
        return rng.choice([i, j, k, n, i, j, number(-3, 0, 1, 2, 7)])
    left, kind = random_index(rng, depth - 1), rng.choice([e.Add, e.Add, *list(MEANINGS)[:9]])
    if kind in b.DIVISIONS:
        return kind(left, rng.choice([number(1, 2, 3, 4, 6, 8, 12, -2), number(2, 4), n]))
    if kind is e.Mul and rng.random() < 0.8:
        return kind(left, number(-4, -1, 2, 3, 4, 8))
    return kind(left, random_index(rng, rng.randrange(depth)))


def random_place(rng):
    """Facts about three nested loops under a condition, and every point that they allow."""
    start, stop = rng.choice([(0, 4), (0, 8), (-3, 3), (2, 5)])
    j_stop = rng.choice([b.as_expr(3), b.as_expr(4), n, b.add(i, 2), b.minimum(4, b.sub(n, i))])
    facts = (
        NO_FACTS.assuming(b.ge(n, 1)).with_range(i, start, stop).with_range(j, 0, j_stop).with_range(k, 0, 2)
    )
    condition = rng.choice(
        [b.TRUE, rng.choice([e.LT, e.GE, e.EQ])(random_index(rng, 2), random_index(rng, 1))]
    )
    ranges = itertools.product(range(start, stop), range(10), range(2), (1, 3, 6))
    points = [dict(zip((i, j, k, n), point, strict=True)) for point in ranges]
    return facts.assuming(condition), [
        at for at in points if at[j] < evaluate(j_stop, at) and evaluate(condition, at)
    ]


@pytest.mark.parametrize("seed", range(4))
def test_every_answer_agrees_with_brute_force(seed):
    rng = random.Random(seed)
    for _ in range(150):
        facts, points = random_place(rng)
        index = random_index(rng, rng.randint(1, 4))
        claim = rng.choice(list(MEANINGS)[9:])(index, random_index(rng, 1))
        simple, decided, proved = facts.simplify(index), facts.simplify(claim), facts.proves(claim)
        (low, high), ends = facts.interval(index), facts.bounds(index, [j, k])
        for at in points:
            value = evaluate(index, at)
            assert evaluate(simple, at) == value
            assert low <= value <= high
            assert evaluate(decided, at) == evaluate(claim, at) >= proved
            if ends:
                outer = {i: at[i], n: at[n]}
                assert evaluate(ends[0], outer) <= value <= evaluate(ends[1], outer)


@pytest.mark.parametrize("seed", range(2))
def test_every_answer_holds_at_the_ends_of_the_type(seed):
    rng, (least, greatest) = random.Random(seed), INT32.limits
    ends = least, least + 1, -(2**30) - 1, -1, 0, 46341, 2**29, greatest - 7, greatest
    facts = NO_FACTS.assuming(b.ge(n, 1)).with_range(j, 0, n).with_range(k, 0, 2)
    points = [{i: x, j: y, k: x % 2, n: size} for x in ends for size in ends[5:] for y in (0, size - 1)]
    for _ in range(200):
        index = random_index(rng, rng.randint(1, 4))
        index = rng.choice([index, e.Cast(INT64, index), b.ceiling_quotient(index, b.as_expr(8))])
        claim = b.binary(rng.choice(list(MEANINGS)[9:]), index, random_index(rng, 1))
        simple, decided, (low, high) = facts.simplify(index), facts.simplify(claim), facts.interval(index)
        wide = facts.polynomial(index).to_expr(INT64)
        for at in points:
            assert low <= evaluate(index, at) == evaluate(simple, at) == evaluate(wide, at) <= high
            assert evaluate(decided, at) == evaluate(claim, at)


def test_a_split_index_is_taken_apart_and_put_together():
    facts = NO_FACTS.with_range(i, 0, 100).with_range(j, 0, 8)
    fused = b.add(b.mul(i, 8), j)
    assert facts.simplify(b.floordiv(fused, 8)) is i
    assert facts.simplify(b.floormod(fused, 8)) is j
    digits = [b.mul(b.floordiv(i, 12), 12), b.mul(b.floormod(b.floordiv(i, 4), 3), 4), b.floormod(i, 4)]
    assert facts.simplify(b.total(digits)) is i


def test_a_row_major_index_of_symbolic_width_is_taken_apart():
    facts = NO_FACTS.with_sizes([n, b.mul(n, 5)]).with_range(i, 0, 5).with_range(j, 0, n)
    flat = b.add(b.mul(i, n), j)
    assert facts.simplify(b.floordiv(flat, n)) is i
    assert facts.simplify(b.floormod(flat, n)) is j
    assert facts.proves(b.lt(flat, b.mul(n, 5)))


def test_a_tile_stays_within_a_symbolic_size():
    index = b.add(b.mul(i, 8), j)
    whole = NO_FACTS.with_range(i, 0, b.floordiv(n, 8)).with_range(j, 0, 8)
    ragged = NO_FACTS.with_sizes([b.ceildiv(n, 8)]).with_range(i, 0, b.ceildiv(n, 8)).with_range(j, 0, 8)
    assert whole.proves(b.lt(index, n))
    assert not ragged.proves(b.lt(index, n))
    assert ragged.assuming(b.lt(index, n)).proves(b.le(index, b.sub(n, 1)))


def test_floats_and_unsigned_values_are_left_alone():
    x, u = b.variable("x", FLOAT32), b.variable("u", DType("uint32"))
    for value in e.Sub(x, x), e.EQ(x, x), b.gt(b.add(u, 10), u):
        assert structural_equal(NO_FACTS.simplify(value), value)


def test_a_condition_on_memory_is_not_remembered():
    loaded = b.load(b.new_buffer("A", [4], INT32), 0)
    assert not NO_FACTS.assuming(b.lt(loaded, 4)).proves(b.lt(loaded, 4))


def test_long_chains_are_no_limit():
    chain = i
    for step in range(1500):
        chain = e.Max(e.Add(chain, j), b.as_expr(step))
    assert NO_FACTS.interval(chain)[0] == 1499


def test_the_order_of_factors_does_not_depend_on_where_nodes_lie_in_memory():
    variables = [(b.variable("m"), b.variable("n")) for _ in range(20)]
    products = (b.mul(b.floordiv(n, 2), b.floordiv(m, 3)) for m, n in variables)
    assert len({NO_FACTS.simplify(product).script() for product in products}) == 1
