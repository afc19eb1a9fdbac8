import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.tir.transform.support import compiled, lowered, numbers, parse
from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import NO_FACTS
from tvmscript_tx.driver.compile import stage_text
from tvmscript_tx.tir.transform.intrinsics import is_check


def kernel(body):
    return f"""
        @T.prim_func
        def main(a: T.handle, b: T.handle, at: T.Buffer((8,), "int32"), k: T.int64):
            T.func_attr({{"tirx.noalias": True}})
            m, n = T.int64(), T.int64()
            A = T.match_buffer(a, (m,), "float32")
            B = T.match_buffer(b, (n,), "float32")
            {body.replace("; ", chr(10) + " " * 12)}
    """


def checks_on_the_usual_path(function):
    """Those left in the copies of loops that the hoisted tests select."""
    fast = ir.rewrite(function, {ir.IfThenElse: lambda branch: branch.then_case})
    return sum(map(is_check, ir.find(fast, ir.Conditional)))


AT = np.arange(8, dtype="int32")


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("for i in range(n): B[i] = A[i + k]", 0),
        ("for i in range(n): B[i] = A[m - 1 - i // 2]", 0),
        ("for i in T.parallel(n): B[i] = A[k]", 0),
        ("first: T.let = at[0]; for i in range(8): B[i] = A[first + i]", 0),
        ("for i in range(at[0], at[1]): B[i] = A[i]", 0),
        ("for i in range(n): B[i] = A[at[i % 8]]", 1),
    ],
)
def test_only_an_index_from_data_is_checked_in_the_loop(body, left):
    assert checks_on_the_usual_path(lowered(kernel(body), checked=True)) == left


def test_a_hoisted_check_raises_at_the_first_bad_index_and_not_for_an_empty_loop():
    run, a = compiled(kernel("for i in range(n): B[i] = A[i + k]")), numbers(10)
    run(a, b := np.zeros(7, "float32"), AT, 3)
    assert_array_equal(b, a[3:])
    for shift, bad in (5, 10), (-1, -1), (2**63 - 1, 2**63 - 1), (-(2**63), -(2**63)):
        with pytest.raises(IndexError, match=rf"`A\[{bad}\]` is outside the shape \(10,\) at .*:7$"):
            run(a, b, AT, shift)
        run(a, b[:0], AT, shift)


def test_a_test_that_would_wrap_into_range_selects_the_checked_loop():
    run = compiled(kernel("for i, j in T.grid(5, n): B[j] = A[i * T.max(k, 0)]"))
    with pytest.raises(IndexError):
        run(numbers(4), numbers(4), AT, 2**62)  # The last index is 0 again.


def test_an_access_that_data_skips_raises_nothing():
    run = compiled(kernel("for i in range(8):;     if at[i] < 4: B[i] = A[i]"))
    run(a := numbers(4), b := np.zeros(4, "float32"), AT, 0)
    assert_array_equal(a, b)


def test_a_test_does_not_divide_by_zero_for_a_loop_that_would_not():
    run = compiled(kernel("for i in range(8):;     if at[i] < 0: B[0] = A[i // m]"))
    run(numbers(0), numbers(1), AT, 0)


def test_a_guard_in_the_loop_narrows_the_test():
    body = "for i, j in T.grid((n + 7) // 8, 8):;     if i * 8 + j < n: B[i * 8 + j] = A[i * 8 + j]"
    function = lowered(kernel(body), checked=True)
    test = next(ir.find(function, ir.IfThenElse)).condition
    sizes = {size.name: size for each in function.params[:2] for size in each.shape}

    def holds(**values):
        known = {sizes[name]: ir.IntImm(sizes[name].dtype, value) for name, value in values.items()}
        return NO_FACTS.proves(ir.substitute(test, known))

    assert holds(m=13, n=13)
    assert not holds(m=12, n=13)


def test_a_product_whose_sizes_differ_between_buffers_is_tiled_under_a_test():
    script = """
        @T.prim_func(s_tir=True)
        def main(a: T.handle, b: T.handle, C: T.Buffer((40, 48), "float32")):
            T.func_attr({"tirx.noalias": True})
            m, n = T.int64(), T.int64()
            A = T.match_buffer(a, (40, m), "float32")
            B = T.match_buffer(b, (n, 48), "float32")
            for i, j, k in T.grid(40, 48, m):
                with T.sblock("C"):
                    vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                    with T.init():
                        C[vi, vj] = 0.0
                    C[vi, vj] += A[vi, vk] * B[vk, vj]
    """
    assert "tile" in stage_text(parse(script), "scheduled").splitlines()[0]
    run, a, b, c = compiled(script, schedule=True), numbers(40, 30), numbers(33, 48), numbers(40, 48)
    run(a, b, c)
    assert_array_equal(c, a @ b[:30])
    with pytest.raises(IndexError, match=r"`B\[29, \d+\]` is outside the shape \(29, 48\) at .*:12$"):
        run(a, b[:29], c)


def test_a_convolution_with_unrelated_sizes_is_scheduled_without_a_check():
    script = """
        @T.prim_func(s_tir=True)
        def main(a: T.handle, W: T.Buffer((16, 3, 3), "float32"), c: T.handle):
            T.func_attr({"tirx.noalias": True})
            h, w, rows, columns = T.int64(), T.int64(), T.int64(), T.int64()
            A = T.match_buffer(a, (h, w), "float32")
            C = T.match_buffer(c, (16, rows, columns), "float32")
            for o, y, x, p, q in T.grid(16, rows, columns, 3, 3):
                with T.sblock("C"):
                    vo, vy, vx, vp, vq = T.axis.remap("SSSRR", [o, y, x, p, q])
                    with T.init():
                        C[vo, vy, vx] = 0.0
                    C[vo, vy, vx] += A[vy + vp, vx + vq] * W[vo, vp, vq]
    """
    scheduled, _, as_written = stage_text(parse(script), "scheduled").rpartition("else:")
    assert ("A_flat[" in scheduled, "A[" in scheduled, "A[" in as_written) == (True, False, True)
