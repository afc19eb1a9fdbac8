# tvmscript-tx golden file, format 2.2
"""A two-layer classifier in Relax, for any batch size."""

from tvmscript_tx.script import ir as I
I.begin_(format=2)

from tvmscript_tx.script import relax as R


@I.module_(I.ir_module)
def Classifier(Classifier):
    @I.member_(R.function)
    def main(X):
        batch = X.resolve_type_var_("batch", dtype="int64")
        x = X.arg_("x", R.Tensor((batch, 784), "float32"))
        w1 = X.arg_("w1", R.Tensor((128, 784), "float32"))
        b1 = X.arg_("b1", R.Tensor((128,), "float32"))
        w2 = X.arg_("w2", R.Tensor((10, 128), "float32"))
        yield
        with R.dataflow():
            hidden = X.bind_(R.nn.relu(R.matmul(x, R.permute_dims(w1)) + b1), name="hidden")
            scores = X.bind_(R.nn.softmax(R.matmul(hidden, R.permute_dims(w2))), name="scores")
            X.emit_(R.output(scores))
        scores = X.export_(scores)
        X.return_(scores)
