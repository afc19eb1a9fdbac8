# tvmscript-tx golden file, format 2.1
from tvmscript_tx.script import ir as I
I.begin_(format=1)
tvm = I.import_("tvm")
from tvmscript_tx.script import tirx as T

VECTOR = T.Buffer((4,), "int32")
FAST = True
SCALAR, CAST, EVALUATE = (each for each in (T.int32, T.Cast, T.evaluate))  # Known only as the file runs.


def twice(value):
    return value * 2


@T.meta_class
class Counter:
    def __init__(self):
        self.count = T.local_scalar("int32")


@I.macro_(T.macro)
def add_to(A, i, amount, *, X):
    X.target_(A)[i] += amount


@I.macro_(T.macro, hygienic=False)
def add_bonus(A, *, X):
    X.target_(A)[0] += I.from_caller_("bonus", lambda: bonus)


@I.function_(T.prim_func)
def control(X):
    n = X.resolve_type_var_("n")
    A = X.arg_("A", T.Buffer((n,), "int32"))
    limit = X.arg_("limit", T.int32)
    X.func_ret_type_(T.int32)
    yield
    X.assert_(X.gt(limit, 0), "the limit must be positive")
    total = X.decl_mutable_var_(0, name="total", ty=T.int32)
    with X.for_(X.range_(n), names="i") as i:
        if X.begin_if_(X.any_(X.lt(A[i], 0), lambda: X.negate_(X.lt(i, 100)))):
            X.continue_()
        if X.begin_else_() and X.begin_elif_(X.all_(X.compare_(0, "<", lambda: limit, "<=", lambda: A[i]), lambda: X.compare_(A[i], "not in", lambda: (50, 60)))):
            X.break_()
        if X.begin_else_():
            X.set_mutable_var_(total, total + X.choose_(X.eq(i % 2, 0), lambda: A[i], lambda: -A[i]))
        X.end_if_()
    with X.while_(X.lt(total, 100)):
        X.set_mutable_var_(total, total + 7)
    X.return_(total)


@I.function_(T.prim_func)
def assignments(X):
    A = X.arg_("A", I.annotation_value_("A", VECTOR))
    yield
    _value_1, *_value_2 = X.unpack_((A[0], A[1], A[2]), 1, True); first = X.bind_(_value_1, name="first"); rest = X.bind_(_value_2, name="rest")
    _value_3 = X.hold_(A[1]); _value_4 = X.hold_(A[0]); A[0] = _value_3; A[1] = _value_4
    x, y = X.bind_(3, name="x"), X.bind_(4, name="y")
    doubled = X.bind_(twice(A[3]), name="doubled")
    chosen = X.declare_(5, name="chosen", ty=SCALAR)
    counter = X.assign_(Counter(), name="counter", callee=Counter, bare=True)
    X.setattr_(value=x + y, target=counter, name="count")
    X.setattr_(value=counter.count + chosen, target=counter, name="count")
    if FAST:
        A[2] = counter.count + doubled
    step = I.MISSING
    if X.begin_if_(FAST):
        step = X.bind_(1, name="step")
    if X.begin_else_():
        step = X.bind_(2, name="step")
    X.end_if_()
    step = X.after_if_(step, I.MISSING, name="step")
    A[3] = first * I.require_defined(step, "step") + tvm.tirx.const(1, "int32")
    X.emit_call_(EVALUATE(I.unrewritten_(CAST)("int64", x)), EVALUATE)


@I.function_(T.prim_func)
def macros(X):
    A = X.arg_("A", I.annotation_value_("A", VECTOR))
    yield
    bonus = T.meta_var(100)

    @I.local_macro_(T.inline)
    def scaled(value, *, X):
        return value * bonus

    X.emit_(add_to(A, 1, scaled(A[2])))
    X.emit_(I.seeing_(add_bonus, {"A": A, "bonus": bonus})(A))


@I.function_(T.prim_func)
def halves(X):
    n = X.resolve_type_var_("n", dtype="int64")
    A = X.arg_("A", T.Buffer((n,), "int32"))
    yield
    _value_1 = X.hold_(A[T.ramp(2, 1, 2)]); _value_2 = X.hold_(A[T.ramp(0, 1, 2)]); A[0:2] = _value_1; A[2:4] = _value_2
    found = X.bind_({"outer": ()}, name="found")
    outer = T.meta_var(X.method_(found, "get")("outer"))
    A[(*outer, I.key_[0:2],)] += T.broadcast(10, 2)


@I.function_(T.prim_func, s_tir=True)
def blocks(X):
    a = X.arg_("a", T.handle)
    B = X.arg_("B", T.Buffer((2,), "int32"))
    yield
    n = X.resolve_type_var_("n", dtype="int32")
    A = X.bind_(T.match_buffer(a, (2, n), "int32"), name="A")
    with X.for_(T.grid(2, n), names=("i", "k")) as (i, k):
        with T.sblock("sum"):
            vi, vk = X.each_(X.scope_var_query_or_decl_, T.axis.remap("SR", [i, k]), "vi", "vk")
            X.emit_(T.reads(A[vi, 0:n]))
            with T.init():
                B[vi] = 0
            B[vi] += A[vi, vk]
