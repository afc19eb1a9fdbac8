# tvmscript-tx golden file, format 2.2
from tvmscript_tx.script import ir as I
I.begin_(format=2)
I.import_("tvm.relax.dpl.*")
from tvmscript_tx.script import tirx as T


@I.function_(T.prim_func)
def respelt(X):
    X_ = X.arg_("X", T.Buffer((8,), "int32"))
    I_ = X.arg_("I", T.Buffer((8,), "int64"))
    yield
    t_1 = X.bind_(X_[0], name="t_1")
    t_2 = X.bind_(X_[1], name="t_2")
    with X.for_(X.range_(8), names="i") as i:
        with X.for_(X.range_(2), names="i") as i_1:
            _value_1 = X.hold_(X_[7]); _value_2 = X.hold_(X_[i_1]); X_[i_1] = _value_1; X_[7] = _value_2
        with X.for_(X.range_(3), names="i") as i_1:
            _value_1 = X.hold_(I_[7]); _value_2 = X.hold_(T.ceildiv(I_[i_1], 3)); I_[i_1] = _value_1; I_[7] = _value_2
        if X.begin_if_(X.lt(i, 4)):
            X_[i] = t_1 + T.ceildiv(X_[i], 5)
        X.end_if_()
    with X.while_(X.choose_(True, lambda: X.gt(T.abs(X_[0]), abs(-3)))):
        X_[0] = X_[0] // 2 + t_2 * 0


def later():
    tvm_ffi = I.import_("tvm_ffi")
