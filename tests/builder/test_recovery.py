"""One run reports each independent mistake, which `# here` marks, and none that follows from another."""

import pytest

KERNEL = """
@T.prim_func(s_tir=True)
def f(A: T.Buffer((16,), "float32"), B: T.Buffer((16,), "float32"), n: T.int32):
"""
MODEL = """
@R.function
def f(x: R.Tensor((4, 4), "float32"), w: R.Tensor((4, 8), "float32"), c: R.Tensor((), "bool")):
"""
SCRIPTS = {
    "static and build errors": KERNEL + """
    A[0] = A[1] << 2  # here
    A[1] = T.sqr(A[2])  # here
    A[2] = missing  # here
    B[0, 0] = 1  # here
    A[16] = 0  # here
    raise ValueError  # here
""",
    "a name that has no value": KERNEL + """
    t = np.exp(A[0])  # here
    u = t + 1
    B[0] = u << 2
    C = T.alloc_buffer((4,), "flaot32")  # here
    C[0, 0] = 1
    B[1] = len(A)  # here
""",
    "the body of a wrong loop": KERNEL + """
    for i in range(len(A)):  # here
        with T.sblock("b"):
            vi = T.axis.remap("S", [i])
            B[vi] = A[vi] ** 2  # here
    for row in A:  # here
        B[0] = row[0]
        break
""",
    "the body of a wrong block": KERNEL + """
    for i in range(16):
        with T.sblok("b"):  # here
            vi = T.axis.reduce(16, i)
            with T.init():
                B[0] = 0.0
            B[0] = B[0] + A[vi]
            B[1] = abs(A[0])  # here
""",
    "branches": KERNEL + """
    if A:  # here
        B[0] = A[0] << 1  # here
    elif n > 0:
        B[0] = A[0] >> 1  # here
    else:
        B[0] = 0
    if T.constexpr(unknown):  # here
        B[0] = A[0] << 1
    if False:
        B[0] = A[0] << 1
    B[0] = A  # here
""",
    "a list that was not filled": KERNEL + """
    terms = []
    terms.append(math.exp(A[0]))  # here
    B[0] = terms[0]
""",
    "what a refused statement binds": KERNEL + """
    import cmath  # here
    def square(x):  # here
        return x * x
    B[0] = square(A[0]) + cmath.pi
    B[1] = A[0] << 1  # here
""",
    "a variable that hides the namespace": KERNEL + """
    for T in range(16):
        A[T] = T.exp(A[T])  # here
        B[T] = T.exp(B[T])
""",
    "a misspelt output": MODEL + """
    with R.dataflow():
        y = R.exp(x)
        R.outpt(y)  # here
    return y
""",
    "parameters": """
@T.prim_func
def f(
    A: np.ndarray,  # here
    n: int,  # here
    B: T.Buffer((4,), "float32"),
):
    A[0] = n
    B[0] = B[1] & 1  # here
""",
    "bindings of Relax": MODEL + """
    with R.dataflow():
        a = R.matmul(w, w)  # here
        b = R.exp(a)
        d = R.relu(x)  # here
        e = x + w  # here
        R.output(b, d, e)
    if c:
        y = np.exp(x)  # here
    else:
        y = x
    z = R.sum(x, axis=3)  # here
    return R.add(y, b)
""",
    "a module": """
@I.ir_module
class Module:
    @T.prim_func
    def fill(A: T.Buffer((4,), "int32")):
        A[0] = value  # here
        A[1] = 1 // 0  # here

    def forgotten(A):  # here
        A[0] = 0

    @R.function
    def main(x: R.Tensor((4,), "int32")):
        y = R.call_tir(Module.fill, (), R.Tensor((4,), "int32"))
        z = R.call_tir(Module.forgotten, (), R.Tensor((4,), "int32"))
        u = R.call_tir(Module.fil, (), R.Tensor((4,), "int32"))  # here
        return y + z + u
""",
    "a helper with a state": """
sizes = iter([4])

@T.prim_func
def f(A: T.Buffer((4,), "float32")):
    A[0] = next(sizes)
    A[1] = A[0] << 1  # here
""",
}  # fmt: skip
ACROSS_DEFINITIONS = """
@T.macro
def clear(A):
    A[0] = nothing  # here

@T.prim_fun  # here
def misspelt(A: T.Buffer((4,), "float32")):
    A[0] = T.sqr(A[1])  # here

@T.prim_func
class Misplaced:  # here
    pass

@T.prim_func
def f(A: T.Buffer((4,), "float32")):
    clear(A)
    A[1] = A[0] << 1  # here

@t.prim_func  # here
def lower_case(A: T.Buffer((4,), "float32")):
    A[0] = 0

@T.prim_func
def right(A: T.Buffer((4,), "float32")):
    A[0] = 0

right(np.zeros(4))  # here

@prim_func  # here
def bare(A: T.Buffer((4,), "float32")):
    A[0] = 0

@T.prim_func
def last(A: T.Buffer((4,), "float32")):
    A[4] = 0  # here

print(f.script(), misspelt, Misplaced)
"""


def assert_marked(lines, errors):
    marked = [number for number, line in enumerate(lines, 1) if line.endswith("# here")]
    assert [each.span.line for each in errors] == marked, "\n".join(map(str, errors))


@pytest.mark.parametrize("name", SCRIPTS)
def test_each_independent_mistake_is_reported_once(errors_of, name):
    assert_marked(*errors_of(SCRIPTS[name]))


@pytest.mark.parametrize("errors_of", ["loaded"], indirect=True)
def test_a_wrong_definition_hides_nothing_in_the_others(errors_of):
    assert_marked(*errors_of(ACROSS_DEFINITIONS))


SHARED = """
SHAPE = [4]

def make():
    @T.prim_func(s_tir=True)
    def inner(A: T.Buffer((4,), "float32")):
        for i in range(4):
            with T.sblock("b"):
                vi = T.axis.spatial(4, i)
                A[vi] += A[vi] << 1  # here
    return inner

made = make()

@T.prim_func(s_tir=True)
def first(A: T.Buffer(SHAPE, "float32")):
    for i in range(4):
        with T.sblock("b"):
            vi = T.axis.spatail(4, i)  # here
            A[vi] += 1.0

@T.prim_func
def second(A: T.Buffer(SHAPE, "float32")):
    A[4] = 0  # here
"""


@pytest.mark.parametrize("errors_of", ["loaded"], indirect=True)
def test_a_wrong_definition_leaves_the_names_that_it_shares_with_later_ones(errors_of):
    assert_marked(*errors_of(SHARED))
