"""A two-layer classifier in Relax, for any batch size."""

from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Classifier:
    @R.function
    def main(
        x: R.Tensor(("batch", 784), "float32"),
        w1: R.Tensor((128, 784), "float32"),
        b1: R.Tensor((128,), "float32"),
        w2: R.Tensor((10, 128), "float32"),
    ):
        with R.dataflow():
            hidden = R.nn.relu(R.matmul(x, R.permute_dims(w1)) + b1)
            scores = R.nn.softmax(R.matmul(hidden, R.permute_dims(w2)))
            R.output(scores)
        return scores
