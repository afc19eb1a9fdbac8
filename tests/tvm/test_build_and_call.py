"""Compiling, arrays, calls and files, as TVM programs spell them."""

import shutil
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import tvm

SCALE = """
@T.prim_func
def scale(A: T.Buffer((4,), "int32"), k: T.int32) -> T.int32:
    for i in range(4):
        A[i] = A[i] * k + OFFSET
    return A[3]
"""
MODEL = """
@I.ir_module
class Model:
    @R.function(pure=False)
    def main(x: R.Tensor(("n", 8), "float32"), y: R.Tensor((8,), "float32")):
        z = R.add(R.multiply(x, R.const(WEIGHTS)), y)
        top = R.call_packed("tests.face.top", z, ty_args=R.Tensor((), "float32"))
        return (z, (top, R.shape_of(z)))
"""
WEIGHTS = np.arange(8, dtype="float32")
needs_linker = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler to link")


def scale(offset=0):
    return tx.parse(SCALE, {"OFFSET": offset})


@pytest.fixture(scope="module")
def model():
    tvm.register_func("tests.face.top", lambda z: tvm.nd.array(z.numpy().max()), override=True)
    return tvm.relax.build(tx.parse(MODEL, {"WEIGHTS": WEIGHTS}), "llvm")


def check_model(call):
    x, y = np.ones((3, 8), "float32"), np.full(8, 2, "float32")
    z, (top, shape) = call(tvm.nd.array(x), tvm.nd.array(y))
    np.testing.assert_array_equal(z.numpy(), x * WEIGHTS + y)
    assert (top.numpy(), tuple(shape)) == (9, (3, 8))


def test_arrays_are_copied_only_where_tvm_copies():
    source = np.arange(6, dtype=">i4").reshape(2, 3).T
    tensor = tvm.runtime.tensor(source)
    snapshot, view, shared = (
        tensor.numpy(),
        np.from_dlpack(tensor),
        tvm.runtime.from_dlpack(tensor.to_dlpack()),
    )
    tensor[:] = source + 1
    assert (tensor.shape, tensor.dtype, tensor.device) == ((3, 2), "int32", tvm.cpu(0))
    assert (source[0, 0], snapshot[0, 0], view[0, 0], shared.numpy()[0, 0]) == (0, 0, 1, 1)
    assert tensor.data_ptr() % 64 == 0 and tensor.copyto(tvm.cpu()).data_ptr() != tensor.data_ptr()
    assert tensor._create_view((2,), relative_byte_offset=8).numpy().tolist() == [2, 5]
    assert tvm.nd.array(np.ones(2, ml_dtypes.bfloat16)).dtype == "bfloat16"
    vectors = tvm.nd.empty((2,), "float32x4")
    assert (vectors.shape, vectors.numpy().shape) == ((2,), (2, 4))


def test_a_wrong_array_is_refused():
    with pytest.raises(ValueError, match=r"shape \(1,\) cannot fill one of shape \(2,\)"):
        tvm.nd.empty((2,)).copyfrom([1.0])
    with pytest.raises(ValueError, match="contiguous"):
        tvm.nd.from_dlpack(np.ones(4)[::2])
    with pytest.raises(ValueError, match="cannot hold"):
        tvm.nd.array(["text"])


def test_a_gpu_is_an_error_that_names_llvm():
    assert not tvm.cuda().exist and tvm.device("llvm -mcpu=znver4") == tvm.cpu()
    for step in (
        lambda: tvm.target.Target("nvidia/tesla-t4"),
        lambda: tvm.compile(scale(), {"kind": "cuda"}),
        lambda: tvm.nd.array([1], tvm.cuda(0)),
        lambda: tvm.relax.VirtualMachine(tvm.build(scale()), tvm.metal()),
    ):
        with pytest.raises(ValueError, match='use the target "llvm"'):
            step()


def test_a_target_reads_each_spelling_and_nests():
    target = tvm.target.Target("llvm -mcpu=core-avx2 -num-cores 4")
    assert target == tvm.target.Target('{"kind": "llvm", "mcpu": "core-avx2", "num-cores": 4}')
    assert target.export_cpu == "haswell"
    with target:
        assert tvm.target.Target.current() is target
    assert tvm.target.Target.current() is None


def test_a_function_is_called_and_timed():
    library, array = tvm.build(scale(1), target="llvm"), tvm.nd.array(np.zeros(4, "int32"))
    assert library(array, 2) == 1
    timing = library.time_evaluator("scale", tvm.cpu(), number=3, repeat=2)(array, 1)
    assert len(timing.results) == 2 and array.numpy().tolist() == [8] * 4  # One more call comes first.
    for caught in (ValueError, tvm.TVMError):
        with pytest.raises(caught, match="shape"):
            library(tvm.nd.empty((5,), "int32"), 1)
    with pytest.raises(AttributeError, match="did you mean `scale`"):
        library["scales"]


def test_compiling_takes_a_snapshot_and_runs_the_callers_passes():
    module = tvm.IRModule({"first": scale(1), "second": scale(2)})  # They have one symbol.
    library = tvm.compile(module)
    module["second"] = scale(3)
    assert library["second"](np.zeros(4, "int32"), 1) == 2
    replace = tvm.tir.transform.prim_func_pass(lambda *_: scale(1), opt_level=0)
    with tvm.transform.PassContext(config={"tir.add_lower_pass": [(1, replace)]}):
        assert tvm.build(scale(5))(np.zeros(4, "int32"), 1) == 1


def test_the_virtual_machine_has_plain_saved_and_stateful_calls(model):
    vm = tvm.relax.VirtualMachine(model, tvm.cpu())

    def saved(x, y):
        vm.save_function("main", "saved", y, x=x)
        return vm["saved"]()

    def stateful(x, y):
        vm.set_input("main", y=y, x=x)
        vm.invoke_stateful("main")
        return vm.get_outputs("main")

    with pytest.raises(ValueError, match="call `set_input` first"):
        vm.invoke_stateful("main")
    for call in (vm["main"], saved, stateful):
        check_model(call)


def test_a_global_function_is_registered_once():
    @tvm.register_global_func
    def tests_face_twice(x):
        return tvm.nd.array(2 * x.numpy())

    assert tvm.get_global_func("tests_face_twice")(tvm.nd.array([2])).numpy() == 4
    tvm.ffi.remove_global_func("tests_face_twice")
    assert tvm.get_global_func("tests_face_twice", allow_missing=True) is None
    tvm.register_func("tests.face.once", abs, override=True)
    with pytest.raises(ValueError, match="already registered"):
        tvm.register_func("tests.face.once", len)


@needs_linker
def test_a_library_that_is_exported_again_loads_its_new_code(tmp_path):
    for offset, key in ((1, "main"), (2, "scale")):
        tvm.compile(tvm.IRModule({key: scale(offset)})).export_library(tmp_path / "scale.so")
        loaded = tvm.runtime.load_module(tmp_path / "scale.so")
        assert loaded(tvm.nd.array(np.ones(4, "int32")), 3) == 3 + offset
    with pytest.raises(ValueError, match="shape"):
        loaded["scale"](tvm.nd.empty((5,), "int32"), 1)
    assert not loaded.implements_function("other")


def test_a_relax_executable_is_exported_with_its_constants(model, tmp_path):
    model.export_library(tmp_path / "model.so")
    loaded = tvm.runtime.load_module(tmp_path / "model.so")
    assert WEIGHTS.tobytes() in (tmp_path / "model.so").read_bytes()
    check_model(tvm.relax.VirtualMachine(loaded, tvm.cpu())["main"])


def test_an_executable_of_format_1_still_loads(model):
    check_model(tvm.runtime.load_module(Path(__file__).parent / "data" / "executable-1.zip")["main"])


def test_a_file_of_another_kind_or_a_newer_format_is_refused(tmp_path):
    (tmp_path / "text.so").write_text("no code")
    with zipfile.ZipFile(tmp_path / "newer.so", "w") as archive:
        archive.writestr("tvmscript-tx.json", '{"format": 2}')
    (tmp_path / "cut.so").write_bytes((tmp_path / "newer.so").read_bytes()[:40])
    for name, message in (("text", "is not a library"), ("newer", "upgrade"), ("cut", "is damaged")):
        with pytest.raises(ValueError, match=message):
            tvm.runtime.load_module(tmp_path / f"{name}.so")


def test_llvm_text_that_a_loop_imports_is_linked():
    script = """
        @T.prim_func
        def f(A: T.Buffer((4,), "int32")):
            for i in T.serial(4, annotations={"pragma_import_llvm": CODE}):
                A[i] = T.call_extern("int32", "triple", i)
    """
    code = "define i32 @triple(i32 %x) {\n  %y = mul i32 %x, 3\n  ret i32 %y\n}"
    array = np.zeros(4, "int32")
    tvm.build(tx.parse(script, {"CODE": code}))(array)
    assert array.tolist() == [0, 3, 6, 9]
    with pytest.raises(tx.ScriptError, match="no valid LLVM text"):
        tvm.build(tx.parse(script, {"CODE": "triple.ll"}))


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
def test_clang_makes_llvm_text():
    assert "@one()" in tvm.contrib.clang.create_llvm('extern "C" int one() { return 1; }')


def test_an_argument_that_is_returned_is_not_copied():
    function = tx.parse('@R.function\ndef main(x: R.Tensor((2,), "int32")):\n    return (x, x + x)')
    x = tvm.nd.array(np.ones(2, "int32"))
    same, other = tvm.relax.VirtualMachine(tvm.compile(function), tvm.cpu())["main"](x)
    assert same == x != other and same.data_ptr() == x.data_ptr()


def test_the_layers_for_tests_make_a_function_that_runs():
    nn, builder = tvm.relax.testing.nn, tvm.relax.BlockBuilder()
    with builder.function("main"):
        model, data = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.LogSoftmax()), nn.Placeholder((1, 3))
        builder.emit_func_output(model(data), params=[data, *model.parameters()])
    weights = nn.init_params(builder.get())
    assert [each.shape for each in weights] == [(3, 4), (4,)]
    result = tvm.compile(builder.get())(np.ones((1, 3), "float32"), *weights)
    tvm.testing.assert_allclose(result, np.full((1, 4), np.log(0.25)), rtol=1e-6)
