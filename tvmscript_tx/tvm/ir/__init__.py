"""`tvm.ir`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "builtins": "Array=tuple",
        "diagnostics": "Span",
        "ir": "BaseFunc BaseExpr=Expr Call Expr FuncType GlobalVar IRModule Node Op "
        "PointerType PrimExpr=Expr PrimType "
        "RelaxExpr=Expr StringImm StringType TensorLoad=BufferLoad "
        "TensorRegion=BufferRegion TupleType Type Var",
        "dialects.tir.constructors": "Range is_prim_expr is_prim_var",
        "ir.attrs": "Attrs=FrozenMap DictAttrs=FrozenMap Map=FrozenMap",
        "ir.equality": "assert_structural_equal structural_equal structural_hash",
        "ir.relax": "Constant Tuple TupleGetItem VDevice",
        "loading.metadata": "load_json save_json",
    },
    merged="attrs base container expr function global_info module op type",
)
