"""Lets exported code find out that a processor lacks its instructions, before it runs one."""

from __future__ import annotations

from tvmscript_tx.backend.module import ModuleText

_EBX, _ECX, _EDX = 1, 2, 3
# For a leaf and a subleaf of `cpuid` and a register of its answer: the bit of each feature that LLVM may use.
_CPUID_BITS = {
    (1, 0, _ECX): {
        "ssse3": 9,
        "fma": 12,
        "sse4.1": 19,
        "sse4.2": 20,
        "movbe": 22,
        "popcnt": 23,
        "avx": 28,
        "f16c": 29,
    },
    (7, 0, _EBX): {
        "bmi": 3,
        "avx2": 5,
        "bmi2": 8,
        "avx512f": 16,
        "avx512dq": 17,
        "avx512ifma": 21,
        "avx512cd": 28,
        "avx512bw": 30,
        "avx512vl": 31,
    },
    (7, 0, _ECX): {
        "avx512vbmi": 1,
        "avx512vbmi2": 6,
        "gfni": 8,
        "avx512vnni": 11,
        "avx512bitalg": 12,
        "avx512vpopcntdq": 14,
    },
    (7, 0, _EDX): {"avx512fp16": 23},
    (7, 1, 0): {"avxvnni": 4, "avx512bf16": 5},
}
_ANSWER = "{i32, i32, i32, i32}"


def baseline_attributes(module: ModuleText) -> str:
    """The attributes of a function that must run on every processor of the architecture."""
    return '"target-cpu"="x86-64" "target-features"="+sse2"' if module.target.architecture == "x86_64" else ""


def define_processor_check(module: ModuleText) -> str:
    """The symbol of `i1 ()`, which tells whether the running processor has the target's features."""
    symbol = "@tx.processor_suffices"
    return module.define(symbol, lambda: _processor_check(module, symbol))


def _processor_check(module: ModuleText, symbol: str) -> str:
    questions, lacking = [], "0"
    for n, ((leaf, subleaf, register), bits) in enumerate(_CPUID_BITS.items()):
        if needed := sum(1 << bit for name, bit in bits.items() if module.target.has(name)):
            questions.append(f"""
  %answer{n} = call {_ANSWER} asm "cpuid", "={{ax}},={{bx}},={{cx}},={{dx}},0,2"(i32 {leaf}, i32 {subleaf})
  %present{n} = extractvalue {_ANSWER} %answer{n}, {register}
  %absent{n} = xor i32 %present{n}, -1
  %missed{n} = and i32 %absent{n}, {needed}
  %lacking{n} = or i32 %missed{n}, {lacking}""")
            lacking = f"%lacking{n}"
    return f"""
@tx.processor_is_checked = internal global i8 0 ; `cpuid` takes microseconds in a virtual machine.

define internal i1 {symbol}() {baseline_attributes(module)} {{
  %checked = load atomic i8, ptr @tx.processor_is_checked monotonic, align 1
  %first = icmp eq i8 %checked, 0
  br i1 %first, label %ask, label %known
known:
  ret i1 true
ask:{"".join(questions)}
  %suffices = icmp eq i32 {lacking}, 0
  %byte = zext i1 %suffices to i8
  store atomic i8 %byte, ptr @tx.processor_is_checked monotonic, align 1
  ret i1 %suffices
}}"""
