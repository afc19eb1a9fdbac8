from tvm.script import ir as I, relax as R, tir as T
from tvmscript_tx import registry


@registry.args_policy({"device": "global_info"})
def vector_on(device):
    return R.Tensor((4,), "float32", vdevice=device)


@I.ir_module
class Model:
    I.module_attrs({"purpose": "a sample"})
    I.module_global_infos({"vdevice": [I.vdevice("llvm")]})
    external = R.ExternFunc("sample.external")

    @I.pyfunc
    def describe(self):
        return "a model"

    @T.prim_func(private=True)
    def double(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
        with T.allocate([1], "float32", "global") as data:
            for i in T.serial(4):
                two = T.float32(2)
                B[i] = A[i] * two

    @T.prim_func(private=True)
    def inner_size(A: T.Buffer((4,), "int32")):
        for i in range(4):
            k = T.int32()
            with T.LetStmt(i + 1, var=k):
                A[i] = k

    @R.function
    def placed(x: vector_on("vdevice[0]")):
        return x

    @R.function
    def main(flag: R.Tensor((), "bool"), x: R.Tensor((4,), "float32")) -> R.Tensor((4,), "float32"):
        cls = Model

        @R.function
        def squared(v: R.Tensor((4,), "float32")) -> R.Tensor((4,), "float32"):
            return v * v

        with R.dataflow():
            y = R.call_tir(cls.double, (x,), R.Tensor((4,), "float32"))
            z: R.Tensor((4,), "float32") = R.nn.relu(y)
            R.output(z)
        if flag:
            result = squared(z)
        else:
            result = z + x
        return result
