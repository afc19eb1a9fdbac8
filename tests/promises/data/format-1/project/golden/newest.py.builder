# tvmscript-tx golden file, format 1.1
from tvmscript_tx.script import ir as I
I.begin_(format=1)
from tvmscript_tx.script import tvm_tirx as T

n = T.dynamic("n")
ALLOCATE = next(iter([T.local_scalar]))  # Known only as the file runs.


def larger(a, b):
    return T.max(a, b)


@I.template_(T.jit)
def fill(X, *, VALUE):
    A = X.arg_("A", T.Tensor((n,), "int32"))
    yield ["A"]
    with X.for_(X.range_(n), names="i") as i:
        A[i] = VALUE


@I.function_(T.function)
def largest(X):
    A = X.arg_("A", T.Tensor((n,), "int32"))
    X.func_ret_type_(T.int32)
    yield
    best = X.assign_(I.unrewritten_(ALLOCATE)("int32"), name="best", callee=ALLOCATE)
    best = X.assign_(A[0], name="best", previous=best)
    with X.for_(X.range_(1, n), names="i") as i:
        best_1 = X.assign_(larger(best, A[i]), name="best", previous=best)
        X.expect_store_(best, name="best")
    X.return_(best)
