# tvmscript-tx golden file, format 2.2
"""Control flow and mutable scalars, in the newest spelling."""

from tvmscript_tx.script import ir as I
I.begin_(format=2)

from tvmscript_tx.script import tvm_tirx as T

n = T.dynamic("n")


@I.function_(T.function)
def collatz(X):
    steps = X.arg_("steps", T.Tensor((n,), "int32"))
    yield
    """steps[i] is how many steps take i + 1 to 1."""
    with X.for_(T.parallel(n), names="i") as i:
        value = X.decl_mutable_var_(i + 1, name="value", ty=T.int64)
        count = X.decl_mutable_var_(0, name="count", ty=T.int32)
        with X.while_(X.ne(value, 1)):
            X.set_mutable_var_(value, X.choose_(X.eq(value % 2, 0), lambda: value // 2, lambda: 3 * value + 1))
            X.set_mutable_var_(count, count + 1)
        steps[i] = count
