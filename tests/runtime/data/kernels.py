from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func
    def count(a: T.handle):
        m, n = T.int64(), T.int64()
        A = T.match_buffer(a, (m, n), "int32")
        for i in T.parallel(m):
            for j in T.parallel(n):
                A[i, j] = A[i, j] + 1

    @T.prim_func
    def divide(a: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n,), "int32")
        for i in T.parallel(n):
            assert A[i] >= 0, ("OverflowError", ["100% ", "négative"])
            A[i] = 1000 // A[i]

    @T.prim_func
    def meet(Seen: T.Buffer((2,), "int32"), patience: T.int32):
        """Each turn waits for the other to begin, which takes two threads."""
        Begun = T.alloc_buffer((2,), "int32")
        Begun[0] = 0
        Begun[1] = 0
        for i in T.parallel(2):
            Begun[i] = 1
            for turn in range(patience):
                T.call_extern("int32", "usleep", 1000)
                Seen[i] = Begun[1 - i]
                if Seen[i] == 1:
                    break

    @T.prim_func
    def wait(Flags: T.Buffer((2,), "int32")) -> T.int32:
        Flags[0] = 1
        for turn in range(20000):
            T.call_extern("int32", "usleep", 1000)
            if Flags[1] == 1:
                break
        return Flags[1]

    @T.prim_func
    def scratch(n: T.int64, at: T.int64, divisor: T.int64) -> T.int64:
        Temporary = T.alloc_buffer((n,), "int64")
        for i in range(n):
            Temporary[i] = i
        return Temporary[at] // divisor

    @T.prim_func
    def twice(x: T.uint64) -> T.uint64:
        return Module.add(x, x)

    @T.prim_func(private=True)
    def add(x: T.uint64, y: T.uint64) -> T.uint64:
        return x + y
