"""Writes an LLVM function that does the same to every lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmscript_tx.backend.module import ModuleText, float_literal, vector_type


class Value(NamedTuple):
    """An operand and the LLVM type of one of its lanes."""

    operand: str
    element: str


Operand = Value | int | float
"""A number stands for a constant of the type of the value beside it."""

_SUFFIXES = {"float": "f32", "double": "f64"}


class Formula:
    """The body of a function under construction. Each method appends instructions."""

    def __init__(self, module: ModuleText, lanes: int) -> None:
        self.module = module
        self.lanes = lanes
        self.lines = ["entry:"]
        self._block = "entry"

    def type(self, element: str) -> str:
        return vector_type(element, self.lanes)

    def suffix(self, element: str) -> str:
        """How an intrinsic's name spells this type."""
        return ("" if self.lanes == 1 else f"v{self.lanes}") + _SUFFIXES.get(element, element)

    def operand_of(self, value: Value) -> str:
        return f"{self.type(value.element)} {value.operand}"

    def emit(self, element: str, instruction: str) -> Value:
        name = f"%t{len(self.lines)}"
        self.lines.append(f"  {name} = {instruction}")
        return Value(name, element)

    def value(self, operand: Operand, element: str) -> Value:
        if isinstance(operand, Value):
            return operand
        text = float_literal(operand, element) if element in _SUFFIXES else str(operand)
        return Value(text if self.lanes == 1 else f"splat ({element} {text})", element)

    def op(self, opcode: str, left: Operand, right: Operand) -> Value:
        """A binary instruction, such as `fadd`, or a comparison, such as `fcmp olt`."""
        first, second = self._alike(left, right)
        element = "i1" if "cmp" in opcode else first.element
        return self.emit(element, f"{opcode} {self.operand_of(first)}, {second.operand}")

    def cast(self, opcode: str, value: Value, element: str) -> Value:
        return self.emit(element, f"{opcode} {self.operand_of(value)} to {self.type(element)}")

    def select(self, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
        arms = self._alike(chosen, otherwise)
        return self.emit(arms[0].element, "select " + ", ".join(map(self.operand_of, (condition, *arms))))

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """`llvm.name`, whose operands and result all have one type."""
        values = self._alike(*operands)
        element = values[0].element
        symbol, type_ = f"@llvm.{name}.{self.suffix(element)}", self.type(element)
        self.module.declare(type_, symbol, ", ".join([type_] * len(values)))
        return self.call(element, symbol, *values)

    def call(self, element: str, symbol: str, *values: Value) -> Value:
        return self.emit(
            element, f"call {self.type(element)} {symbol}({', '.join(map(self.operand_of, values))})"
        )

    def each_lane(self, symbol: str, *values: Value) -> Value:
        """Call the scalar function `symbol` on each lane in turn."""
        element = values[0].element
        if self.lanes == 1:
            return self.call(element, symbol, *values)
        result = Value("poison", element)
        for lane in range(self.lanes):
            scalars = [
                self.emit(v.element, f"extractelement {self.operand_of(v)}, i32 {lane}") for v in values
            ]
            arguments = ", ".join(f"{scalar.element} {scalar.operand}" for scalar in scalars)
            one = self.emit(element, f"call {element} {symbol}({arguments})")
            result = self.emit(
                element, f"insertelement {self.operand_of(result)}, {element} {one.operand}, i32 {lane}"
            )
        return result

    def except_rarely(self, usual: Value, condition: Value, symbol: str, *values: Value) -> Value:
        """`usual`, but `symbol(*values)` in the lanes where `condition` holds. Only then is that called."""
        before, rare, self._block = self._block, f"rare{len(self.lines)}", f"after{len(self.lines)}"
        some = condition
        if self.lanes > 1:
            some = self.emit("i1", f"call i1 @llvm.vector.reduce.or({self.operand_of(condition)})")
        self.lines += [f"  br i1 {some.operand}, label %{rare}, label %{self._block}", f"{rare}:"]
        mended = self.select(condition, self.call(usual.element, symbol, *values), usual)
        self.lines += [f"  br label %{self._block}", f"{self._block}:"]
        incoming = f"[{usual.operand}, %{before}], [{mended.operand}, %{rare}]"
        return self.emit(usual.element, f"phi {self.type(usual.element)} {incoming}")

    def _alike(self, *operands: Operand) -> list[Value]:
        element = next(operand.element for operand in operands if isinstance(operand, Value))
        return [self.value(operand, element) for operand in operands]


def define_formula(
    module: ModuleText,
    name: str,
    elements: Sequence[str],
    lanes: int,
    write: Callable[..., Value],
    cold: bool = False,
) -> str:
    """The symbol of the function that `write(formula, *parameters)` writes. It is inlined unless `cold`."""
    formula = Formula(module, lanes)
    symbol = f"@tx.{name}.{formula.suffix(elements[0])}"

    def make() -> str:
        parameters = [Value(f"%x{index}", element) for index, element in enumerate(elements)]
        result = write(formula, *parameters)
        head = f"{formula.type(result.element)} {symbol}({', '.join(map(formula.operand_of, parameters))})"
        lines = [*formula.lines, f"  ret {formula.operand_of(result)}"]
        attributes = "cold noinline" if cold else "alwaysinline"
        return "\n".join([f"\ndefine internal {head} {attributes} nounwind {{", *lines, "}"])

    return module.define(symbol, make)
