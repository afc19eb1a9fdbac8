# tvmscript-tx golden file, format 1.1
from tvmscript_tx.script import ir as I
I.begin_(format=1)
from tvmscript_tx.script import ir as I; from tvmscript_tx.script import relax as R; from tvmscript_tx.script import tir as T
from tvmscript_tx import registry


@registry.args_policy({"device": "global_info"})
def vector_on(device):
    return R.Tensor((4,), "float32", vdevice=device)


@I.module_(I.ir_module)
def Model(Model):
    I.module_attrs({"purpose": "a sample"})
    I.module_global_infos({"vdevice": [I.vdevice("llvm")]})
    external = I.module_member_("external", R.ExternFunc("sample.external"))

    @I.python_member_("describe")
    def describe(self):
        return "a model"

    @I.member_(T.prim_func, private=True)
    def double(X):
        A = X.arg_("A", T.Buffer((4,), "float32"))
        B = X.arg_("B", T.Buffer((4,), "float32"))
        yield
        with X.as_(T.allocate([1], "float32", "global"), "data") as data:
            with X.for_(T.serial(4), names="i") as i:
                two = X.bind_(T.float32(2), name="two")
                B[i] = A[i] * two

    @I.member_(T.prim_func, private=True)
    def inner_size(X):
        A = X.arg_("A", T.Buffer((4,), "int32"))
        yield
        with X.for_(X.range_(4), names="i") as i:
            k = X.type_var_("k", dtype="int32")
            with T.LetStmt(i + 1, var=k):
                A[i] = k

    @I.member_(R.function)
    def placed(X):
        x = X.arg_("x", vector_on(I.resolve_global_info_("vdevice[0]")))
        yield
        X.return_(x)

    @I.member_(R.function)
    def main(X):
        flag = X.arg_("flag", R.Tensor((), "bool"))
        x = X.arg_("x", R.Tensor((4,), "float32"))
        X.func_ret_type_(R.Tensor((4,), "float32"))
        yield
        cls = X.bind_(Model, name="cls")

        @I.local_function_(R.function)
        def squared(X):
            v = X.arg_("v", R.Tensor((4,), "float32"))
            X.func_ret_type_(R.Tensor((4,), "float32"))
            squared = yield
            X.return_(v * v)

        with R.dataflow():
            y = X.bind_(R.call_tir(cls.double, (x,), R.Tensor((4,), "float32")), name="y")
            z = X.bind_(R.nn.relu(y), name="z", ty=R.Tensor((4,), "float32"))
            X.emit_(R.output(z))
        z = X.export_(z)
        if X.begin_if_(flag):
            result = X.bind_(squared(z), name="result")
        if X.begin_else_():
            result = X.bind_(z + x, name="result")
        result = X.end_if_()
        X.return_(result)
