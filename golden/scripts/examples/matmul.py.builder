# tvmscript-tx golden file, format 2.2
"""A matrix product as three plain loops, in the classic spelling."""

from tvmscript_tx.script import ir as I
I.begin_(format=2)

from tvmscript_tx.script import tir as T


@I.function_(T.prim_func)
def matmul(X):
    A = X.arg_("A", T.Buffer((512, 512), "float32"))
    B = X.arg_("B", T.Buffer((512, 512), "float32"))
    C = X.arg_("C", T.Buffer((512, 512), "float32"))
    yield
    with X.for_(T.grid(512, 512, 512), names=("i", "j", "k")) as (i, j, k):
        with T.block("C"):
            vi, vj, vk = X.each_(X.scope_var_query_or_decl_, T.axis.remap("SSR", [i, j, k]), "vi", "vj", "vk")
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
