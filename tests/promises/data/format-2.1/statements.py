import tvm
from tvm.script import tirx as T

VECTOR = T.Buffer((4,), "int32")
FAST = True
SCALAR, CAST, EVALUATE = (each for each in (T.int32, T.Cast, T.evaluate))  # Known only as the file runs.


def twice(value):
    return value * 2


@T.meta_class
class Counter:
    def __init__(self):
        self.count = T.local_scalar("int32")


@T.macro
def add_to(A, i, amount):
    A[i] += amount


@T.macro(hygienic=False)
def add_bonus(A):
    A[0] += bonus


@T.prim_func
def control(A: T.Buffer(("n",), "int32"), limit: T.int32) -> T.int32:
    assert limit > 0, "the limit must be positive"
    total: T.int32 = 0
    for i in range(n):
        if A[i] < 0 or not i < 100:
            continue
        elif 0 < limit <= A[i] and A[i] not in (50, 60):
            break
        else:
            total = total + (A[i] if i % 2 == 0 else -A[i])
    while total < 100:
        total += 7
    return total


@T.prim_func
def assignments(A: VECTOR):
    first, *rest = A[0], A[1], A[2]
    A[0], A[1] = A[1], A[0]
    x, y = 3, 4
    doubled = twice(A[3])
    chosen: SCALAR = 5
    counter = Counter()
    counter.count = x + y
    counter.count += chosen
    if T.constexpr(FAST):
        A[2] = counter.count + doubled
    if FAST:
        step = 1
    else:
        step = 2
    A[3] = first * step + tvm.tirx.const(1, "int32")
    EVALUATE(CAST("int64", x))


@T.prim_func
def macros(A: VECTOR):
    bonus = T.meta_var(100)

    @T.inline
    def scaled(value):
        return value * bonus

    add_to(A, 1, scaled(A[2]))
    add_bonus(A)


@T.prim_func
def halves[n](A: T.Buffer((n,), "int32")):
    A[0:2], A[2:4] = A[T.ramp(2, 1, 2)], A[T.ramp(0, 1, 2)]
    found = {"outer": ()}
    outer = T.meta_var(found.get("outer"))
    A[*outer, 0:2] += T.broadcast(10, 2)


@T.prim_func(s_tir=True)
def blocks(a: T.handle, B: T.Buffer((2,), "int32")):
    n = T.int32()
    A = T.match_buffer(a, (2, n), "int32")
    for i, k in T.grid(2, n):
        with T.sblock("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            T.reads(A[vi, 0:n])
            with T.init():
                B[vi] = 0
            B[vi] += A[vi, vk]
