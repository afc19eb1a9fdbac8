# tvmscript-tx golden file, format 1.1
from tvmscript_tx.script import ir as _I
_I.begin_(format=1)
pass
from tvmscript_tx.script import ir as I
from tvmscript_tx.script import tirx as T


@_I.function_(T.prim_func)
def respelt(_X):
    X = _X.arg_("X", T.Buffer((8,), "int32"))
    I = _X.arg_("I", T.Buffer((8,), "int64"))
    yield
    t_1 = _X.bind_(X[0], name="t_1")
    t_2 = _X.bind_(X[1], name="t_2")
    with _X.for_(_X.range_(8), names="i") as i:
        with _X.for_(_X.range_(2), names="i") as i_1:
            _value_1 = _X.hold_(X[7]); _value_2 = _X.hold_(X[i_1]); X[i_1] = _value_1; X[7] = _value_2
        with _X.for_(_X.range_(3), names="i") as i_2:
            _value_3 = _X.hold_(I[7]); _value_4 = _X.hold_(T.ceildiv(I[i_2], 3)); I[i_2] = _value_3; I[7] = _value_4
        if _X.begin_if_(i < 4):
            X[i] = t_1 + T.ceildiv(X[i], 5)
        _X.end_if_()
    with _X.while_(T.abs(X[0]) > abs(-3)):
        X[0] = X[0] // 2 + t_2 * 0


def later():
    import tvm_ffi
