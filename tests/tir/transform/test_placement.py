import numpy as np
from numpy.testing import assert_array_equal

from tests.tir.transform.support import allocations, compiled, loop_kinds, lowered, numbers
from tvmscript_tx import ir


def test_overlapping_tiles_get_a_small_buffer_each():
    script = """
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((3, 66), "float32"), C: T.Buffer((3, 64), "float32")):
            B = T.sblock_alloc_buffer((66,))
            for n in range(3):
                for tile in T.parallel(8):
                    for i, k in T.grid(10, 2):
                        with T.sblock("B"):
                            vi = T.axis.spatial(66, tile * 8 + i)
                            vn, vk = T.axis.remap("SR", [n, k])
                            with T.init():
                                B[vi] = 0.0
                            B[vi] += A[vn, vi]
                    for i in range(8):
                        C[n, tile * 8 + i] = B[tile * 8 + i] + B[tile * 8 + i + 2]
    """
    assert allocations(lowered(script)) == {"B": 10}
    assert "parallel" in loop_kinds(lowered(script))
    a, c = numbers(3, 66), np.zeros((3, 64), "float32")
    compiled(script)(a, c)
    assert_array_equal(c, 2 * (a[:, :-2] + a[:, 2:]))


def test_a_tile_filled_by_a_fused_loop_shrinks():
    script = """
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((14, 5), "float32"), C: T.Buffer((12, 5), "float32")):
            B = T.sblock_alloc_buffer((14, 5))
            for row in range(12):
                for f in range(15):
                    B[row + f // 5, f % 5] = A[row + f // 5, f % 5]
                for j in range(5):
                    C[row, j] = B[row, j] - B[row + 2, 4 - j]
    """
    assert allocations(lowered(script)) == {"B": 15}
    a, c = numbers(14, 5), np.zeros((12, 5), "float32")
    compiled(script)(a, c)
    assert_array_equal(c, a[:-2] - a[2:, ::-1])


def test_a_value_that_passes_between_iterations_keeps_its_buffer():
    script = """
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((9,), "float32"), C: T.Buffer((9,), "float32")):
            B = T.sblock_alloc_buffer((9,))
            first = T.sblock_alloc_buffer((9,))
            for i in range(9):
                if i == 0:
                    for j in range(9):
                        first[j] = A[j] * 2.0
                B[i] = A[i] + T.if_then_else(i > 0, B[i - 1], T.float32(0))
                C[i] = B[i] + first[8 - i]
    """
    assert allocations(lowered(script)) == {"B": 9, "first": 9}
    a, c = numbers(9), np.zeros(9, "float32")
    compiled(script)(a, c)
    assert_array_equal(c, a.cumsum() + 2 * a[::-1])


def test_temporaries_that_are_never_live_together_share_memory():
    steps = "".join(
        f"""
            for i in range(50000):
                {target}[i] = {source}[49999 - i] + 1.0"""
        for source, target in zip("ABCDE", "BCDEF", strict=True)
    )
    script = f"""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((50000,), "float32"), F: T.Buffer((50000,), "float32")):
            B = T.sblock_alloc_buffer((50000,))
            C = T.sblock_alloc_buffer((50000,))
            D = T.sblock_alloc_buffer((50000,))
            E = T.sblock_alloc_buffer((50000,)){steps}
    """
    assert sum(allocations(lowered(script)).values()) == 2 * 50000 * 4
    a, f = numbers(50000), np.zeros(50000, "float32")
    compiled(script)(a, f)
    assert_array_equal(f, a[::-1] + 5)


def test_a_shape_read_from_a_mutable_scalar_is_read_once():
    run = compiled("""
        @T.prim_func
        def main(C: T.Buffer((1,), "int32")):
            width = 3
            B = T.alloc_buffer((2, width), "int32")
            B[1, 0] = 7
            for _ in range(2):
                width -= 1
            B[0, 1] = 9
            C[0] = B[1, 0]
    """)
    run(c := np.zeros(1, "int32"))
    assert c[0] == 7


def test_a_buffer_moves_once_into_the_only_loop_of_its_block():
    function = lowered("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32")):
            B = T.sblock_alloc_buffer((8,))
            for i in T.parallel(8):
                B[i] = A[i]
                A[i] = B[i] * B[i]
    """)
    assert [int(each.buffer.shape[0]) for each in ir.find(function, ir.AllocBuffer)] == [1]
