# tvmscript-tx golden file, format 2.2
from tvmscript_tx.script import ir as I
I.begin_(format=2)
from tvmscript_tx.script import tirx as T


@I.function_(T.prim_func)
def saxpy(X):
    a = X.arg_("a", T.float32)
    x = X.arg_("x", T.handle)
    y = X.arg_("y", T.handle)
    yield
    n = X.resolve_type_var_("n", dtype="int64")
    X_ = X.bind_(T.match_buffer(x, (n,), "float32"), name="X")
    Y = X.bind_(T.match_buffer(y, (n,), "float32"), name="Y")
    with X.for_(T.parallel(n), names="i") as i:
        Y[i] = a * X_[i] + Y[i]
