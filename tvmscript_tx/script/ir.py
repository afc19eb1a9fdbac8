"""`I`: modules. Its names that end in `_` are the hooks of generated code that belong to no dialect."""

from tvmscript_tx.builder.adapter import unrewritten_
from tvmscript_tx.builder.base import MISSING, IRBuilder, annotation_value_, require_defined, with_at_group_
from tvmscript_tx.builder.definitions import function_, local_function_, member_, module_, template_
from tvmscript_tx.builder.macros import from_caller_, local_macro_, macro_, seeing_
from tvmscript_tx.dialects.module import (
    GlobalVar,
    Range,
    check_well_formed_,
    decl_function,
    def_function,
    dummy_global_info,
    ir_module,
    lookup_name,
    lookup_vdevice,
    meta_var,
    module_attrs,
    module_get_attr,
    module_global_infos,
    module_member_,
    module_set_attr,
    pyfunc,
    python_member_,
    resolve_global_info_,
    vdevice,
)
from tvmscript_tx.loading.generated import at_, begin_, key_
from tvmscript_tx.loading.placeholders import import_
from tvmscript_tx.registry import constexpr

__all__ = [
    "MISSING",
    "GlobalVar",
    "IRBuilder",
    "Range",
    "annotation_value_",
    "at_",
    "begin_",
    "check_well_formed_",
    "constexpr",
    "decl_function",
    "def_function",
    "dummy_global_info",
    "from_caller_",
    "function_",
    "import_",
    "ir_module",
    "key_",
    "local_function_",
    "local_macro_",
    "lookup_name",
    "lookup_vdevice",
    "macro_",
    "member_",
    "meta_var",
    "module_",
    "module_attrs",
    "module_get_attr",
    "module_global_infos",
    "module_member_",
    "module_set_attr",
    "pyfunc",
    "python_member_",
    "require_defined",
    "resolve_global_info_",
    "seeing_",
    "template_",
    "unrewritten_",
    "vdevice",
    "with_at_group_",
]
