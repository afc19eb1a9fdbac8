"""NVIDIA's PTX instructions: `T.ptx.ld.global_.b32(x, address)`, or `T.ptx["ld.global.b32"](x, address)`.

The opcode, the modifiers, and the number and kinds of the operands are checked. Whether those modifiers go
together is left to the device's assembler. Older generations have an intrinsic for each of a few of them.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from tvmscript_tx.builder.base import current_span
from tvmscript_tx.diagnostics import Mistake, nearest
from tvmscript_tx.dialects.tir.arguments import as_argument, as_test, as_text
from tvmscript_tx.dialects.tir.names import register_name
from tvmscript_tx.dialects.tir.signatures import Signature, define, device_table, intrinsic
from tvmscript_tx.dialects.tir.values import Value
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import VOID
from tvmscript_tx.ir.expr import Call, Expr, StringImm
from tvmscript_tx.ir.operators import Effect, Intrinsic, define_operator
from tvmscript_tx.ir.types import PrimType, Type


class _Opcode(NamedTuple):
    fewest: int
    most: int
    has_result: bool = True
    """Its first operand is written, so it is an element, a mutable scalar or `T.ptx.SINK`."""


_MANY = 300
_OPCODES = {
    name: opcode
    for names, opcode in {
        "abs neg not cnot popc clz brev bfind rcp sqrt rsqrt sin cos lg2 ex2 tanh cvta movmatrix": _Opcode(
            2, 2
        ),
        "add sub mul div rem and or xor shl shr copysign mapa": _Opcode(3, 3),
        "min max setp set redux vote match": _Opcode(2, 5),
        "mad fma selp slct prmt bfe fns shf dp4a dp2a sad": _Opcode(4, 4),
        "bfi lop3 shfl": _Opcode(5, 6),
        "mov cvt": _Opcode(2, 6),
        "activemask elect": _Opcode(1, 3),
        "ld ldu ldmatrix atom": _Opcode(2, 19),
        "mma": _Opcode(4, _MANY),
        "st stmatrix red multimem": _Opcode(2, 19, has_result=False),
        "prefetch prefetchu applypriority discard nanosleep setmaxnreg": _Opcode(1, 2, has_result=False),
        "bar barrier fence membar griddepcontrol trap exit": _Opcode(0, 4, has_result=False),
        "mbarrier clusterlaunchcontrol createpolicy tensormap": _Opcode(1, 6, has_result=False),
        "cp wgmma tcgen05": _Opcode(0, _MANY, has_result=False),
    }.items()
    for name in names.split()
}
_WORDS = """
    L1 L2 NaN abs acq_rel acquire add alias align aligned all alloc and any approx arrive arrive_drop async
    ballot bfly block_scale bulk bulk_group ca cas cg clamp cluster col commit commit_group complete_tx
    const cp cs cta cv dealloc dec down eq equ exch expect_tx fence finite ftz full ge geu gl global gpu gt
    gtu hi idx im2col inc init inval l launch_dependents ld ld_reduce le leu lo local lt ltu lu max mbarrier
    mbarrier_init min mma mma_async mmio nan nc ne neu noComplete noftz noinc or param parity popc pred
    prefetch proxy query_cancel r read red reduce relaxed release relinquish_alloc_permit relu rm rmi rn rna
    rni row rp rpi rs rz rzi sat satfinite sc shared shift sp st sync sys tensor tensormap test_wait tile to
    trans try_cancel try_wait uni up volatile wait wait_all wait_group warp wb weak wide wrap ws wt xor
    xorsign
"""
_QUALIFIED = (
    "shared|L1|L2|cta_group|kind|mbarrier|multicast|fence|wait|tile|scale_vec|collector|pack|unpack|sp|async"
)
_MODIFIER = re.compile(
    "|".join(_WORDS.split())
    + r"|([bsuf]|bf|tf)\d+(x[24])?|u?e\dm\d(x[24])?|[vx]\d+|\dd|m\d+n\d+(k\d+)?|\d+x\d+b(x2)?|block\d+"
    + rf"|({_QUALIFIED}|tensormap|sync_restrict|warpx\d|acc)(::\w+)+"
)
SINK = "_"


def _check_name(name: str) -> _Opcode:
    opcode, *modifiers = name.split(".")
    if opcode not in _OPCODES:
        guess = nearest(opcode, _OPCODES)
        raise Mistake(
            "unknown-name", f"PTX has no instruction `{opcode}`", guess and f"did you mean `{guess}`?"
        )
    for modifier in modifiers:
        if not _MODIFIER.fullmatch(modifier):
            guess = nearest(modifier, _WORDS.split())
            raise Mistake(
                "unknown-name", f"PTX has no modifier `{modifier}`", guess and f"did you mean `{guess}`?"
            )
    return _OPCODES[opcode]


_SIGNATURE = Signature("ptx.instruction(name:str, pred:int, *operands:any) -> void")


def _infer(args: Sequence[Expr]) -> Type:
    _SIGNATURE.check(args)
    name, operands = as_text(args[0], "an instruction"), args[2:]
    opcode = _check_name(name)
    if not opcode.fewest <= len(operands) <= opcode.most:
        raise Mistake("wrong-arguments", f"`{name}` cannot take {len(operands)} operand(s)")
    if opcode.has_result and not isinstance(operands[0], BufferLoad | StringImm):
        raise Mistake(
            "type-mismatch", f"`{name}` writes its first operand", "give a mutable scalar or an element"
        )
    return PrimType(VOID)


_INSTRUCTION = define_operator(
    "tirx.ptx.instruction",
    Intrinsic("ptx.instruction", "One PTX instruction, where `pred` holds.", _infer, Effect.OPAQUE),
)


def instruction(name: object, pred: object, *operands: object, ty: object = None) -> Value:
    """One PTX instruction by its full name, run where `pred` holds."""
    args = (as_argument(name), as_test(pred, "`pred`"), *map(as_argument, operands))
    return Value(Call(_INSTRUCTION, args, ty=_infer(args), span=current_span()))


class _Instruction:
    """The start of an instruction's name. In an attribute, `__` is `::`, and a final `_` is dropped."""

    def __init__(self, name: str = "") -> None:
        self._name = name

    def __getitem__(self, part: object) -> _Instruction:
        return _Instruction(".".join(filter(None, (self._name, as_text(part, "an instruction")))))

    def __getattr__(self, part: str) -> _Instruction:
        if part.startswith("_"):
            raise AttributeError(part)
        spelt = part.removesuffix("_").replace("__", "::")
        return self[spelt if self._name else spelt.replace("_", ".")]

    def __call__(self, *operands: object, pred: object = True, preserve_dst: bool = True) -> Value:
        """Where `pred` is false the destination keeps its value, whatever `preserve_dst` says."""
        return instruction(self._name, pred, *operands)


vars(register_name("ptx")(_Instruction())).update(
    instruction=instruction,
    SINK=SINK,
    addr=define(
        "ptx.addr(base:address, offset:int) -> base", "An address operand, some bytes past `base`.", pure=True
    ),
    pred=define("ptx.pred(value:int) -> bool", "A predicate operand.", pure=True),
)

_MATRICES = (
    "shape:str, A_layout:str, B_layout:str, A_dtype:str, B_dtype:str, C_dtype:str, "
    "multiplicand_a:pointer, a_index:int, multiplicand_b:pointer, b_index:int, "
    "accumulator:pointer, c_index:int"
)
_COPY = "shared_ptr:pointer, shared_offset:int, global_ptr:pointer, global_offset:int, bytes:int"
intrinsic(
    f"ptx_mma({_MATRICES}, saturate:int, operator:str = ...) -> ?",
    "A warp's matrix product.",
    "ptx_legacy.mma",
)
intrinsic(
    "ptx_ldmatrix(trans:int, num:int, type:str, local_ptr:pointer, local_offset:int, smem_ptr:pointer, "
    "smem_offset:int) -> ?",
    "Loads a warp's matrices from shared memory.",
    "ptx_legacy.ldmatrix",
)
_copy = intrinsic(
    f"ptx_cp_async({_COPY}, predicate:int = ...) -> ?",
    "Starts a copy to shared memory.",
    "s_tir.cp_async_raw",
)
register_name("s_tir.cp_async_raw.legacy")(_copy)
device_table(
    "",
    {
        f"ptx_mma_sp({_MATRICES}, metadata:pointer, meta_index:int, sparse_selector:int, "
        "saturate:int) -> ?": "A warp's sparse matrix product.",
        f"ptx_cp_async_bulk({_COPY}, barrier_id:int) -> ?": "Starts a bulk copy to shared memory.",
        "ptx_commit_group() -> void": "Closes a group of copies.",
        "ptx_wait_group(num:int) -> void": "Waits until at most `num` groups of copies are under way.",
        "ptx_cp_async_barrier(barrier_id:int) -> void": "Makes a barrier wait for the copies under way.",
        "ptx_init_barrier_thread_count(barrier_id:int, thread_count:int) -> void": "Prepares a barrier.",
        "ptx_arrive_barrier(barrier_id:int) -> void": "Arrives at a barrier.",
        "ptx_arrive_barrier_expect_tx(barrier_id:int, byte_count:int) -> void": "Arrives, and expects bytes.",
        "ptx_wait_barrier(barrier_id:int) -> void": "Waits at a barrier.",
        "create_barriers(barrier_count:int) -> void": "Allocates barriers in shared memory.",
        "s_tir.ldg32(reg:fragment, guard:int, addr:fragment, local_addr:int) -> reg": "A guarded load.",
    },
)
