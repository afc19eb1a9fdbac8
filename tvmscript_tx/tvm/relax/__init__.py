"""`tvm.relax`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "driver.executable": "Executable VMExecutable=Executable build=build_relax",
        "driver.virtual_machine": "VirtualMachine",
        "relax": "* FuncStructInfo=FuncType ObjectStructInfo=AnyType PrimStructInfo=PrimType "
        "ShapeStructInfo=ShapeType StructInfo=Type TensorStructInfo=TensorType TupleStructInfo=TupleType",
        "relax.pipeline": "pipeline=. get_default_pipeline get_pipeline register_pipeline",
    },
    merged="block_builder expr struct_info ty type vm vm_build",
)
