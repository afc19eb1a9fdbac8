# tvmscript-tx golden file, format 2.1
from tvmscript_tx.script import ir as I
I.begin_(format=1)
from tvmscript_tx.script import tirx as T


@I.function_(T.prim_func)
def saxpy(_X):
    a = _X.arg_("a", T.float32)
    x = _X.arg_("x", T.handle)
    y = _X.arg_("y", T.handle)
    yield
    n = _X.resolve_type_var_("n", dtype="int64")
    X = _X.bind_(T.match_buffer(x, (n,), "float32"), name="X")
    Y = _X.bind_(T.match_buffer(y, (n,), "float32"), name="Y")
    with _X.for_(T.parallel(n), names="i") as i:
        Y[i] = a * X[i] + Y[i]
