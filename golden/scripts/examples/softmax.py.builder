# tvmscript-tx golden file, format 2.2
"""Softmax over the rows of a matrix of any size, as four plain blocks."""

from tvmscript_tx.script import ir as I
I.begin_(format=2)

from tvmscript_tx.script import tirx as T


@I.function_(T.prim_func, s_tir=True)
def softmax(X):
    x = X.arg_("x", T.handle)
    y = X.arg_("y", T.handle)
    yield
    X.emit_(T.func_attr({"tirx.noalias": True}))
    rows, columns = X.resolve_type_var_("rows", dtype="int64"), X.resolve_type_var_("columns", dtype="int64")
    X_ = X.bind_(T.match_buffer(x, (rows, columns), "float32"), name="X")
    Y = X.bind_(T.match_buffer(y, (rows, columns), "float32"), name="Y")
    peak = X.bind_(T.sblock_alloc_buffer((rows,), "float32"), name="peak")
    powers = X.bind_(T.sblock_alloc_buffer((rows, columns), "float32"), name="powers")
    total = X.bind_(T.sblock_alloc_buffer((rows,), "float32"), name="total")
    with X.for_(T.grid(rows, columns), names=("i", "k")) as (i, k):
        with T.sblock("peak"):
            vi, vk = X.each_(X.scope_var_query_or_decl_, T.axis.remap("SR", [i, k]), "vi", "vk")
            with T.init():
                peak[vi] = T.min_value("float32")
            peak[vi] = T.max(peak[vi], X_[vi, vk])
    with X.for_(T.grid(rows, columns), names=("i", "j")) as (i, j):
        with T.sblock("powers"):
            vi, vj = X.each_(X.scope_var_query_or_decl_, T.axis.remap("SS", [i, j]), "vi", "vj")
            powers[vi, vj] = T.exp(X_[vi, vj] - peak[vi])
    with X.for_(T.grid(rows, columns), names=("i", "k")) as (i, k):
        with T.sblock("total"):
            vi, vk = X.each_(X.scope_var_query_or_decl_, T.axis.remap("SR", [i, k]), "vi", "vk")
            with T.init():
                total[vi] = T.float32(0)
            total[vi] = total[vi] + powers[vi, vk]
    with X.for_(T.grid(rows, columns), names=("i", "j")) as (i, j):
        with T.sblock("Y"):
            vi, vj = X.each_(X.scope_var_query_or_decl_, T.axis.remap("SS", [i, j]), "vi", "vj")
            Y[vi, vj] = powers[vi, vj] / total[vi]
