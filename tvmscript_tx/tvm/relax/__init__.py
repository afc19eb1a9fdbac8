"""`tvm.relax`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "driver.executable": "Executable VMExecutable=Executable build=build_relax",
        "driver.named_pipelines": "pipeline=. get_default_pipeline get_pipeline register_pipeline",
        "driver.virtual_machine": "VirtualMachine",
        "dialects.relax.constructors": "Call Constant DataflowVar DynTensorType ExternFunc "
        "FuncStructInfo=FuncType FuncType Function MatchCast PrimStructInfo PrimValue "
        "TensorStructInfo=TensorType TensorType Var extern=ExternFunc get_shape_of",
        "relax": "* ObjectStructInfo=AnyType ObjectType=AnyType ShapeStructInfo=ShapeType StructInfo=Type "
        "TupleStructInfo=TupleType",
        "relax.convert": "convert_to_expr=to_expr",
        "relax.op": "call_tir_with_grad",
        "script.relax": "dataflow output",
    },
    merged="block_builder expr struct_info ty type vm vm_build",
    unlisted="relax.op",  # Scripts of 2022 write `relax.add`.
)
