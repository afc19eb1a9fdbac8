"""Runs a function of blocks as Python, far sooner than it could be compiled. It uses no analysis or pass.

Numbers are exact, and an element that was never written is NaN.
"""

import math

from tvmscript_tx import ir

_FUNCTIONS = {ir.Min: "least", ir.Max: "greatest", ir.Div: "quotient", ir.Mod: "remainder"}
_CONCURRENT = (ir.ForKind.PARALLEL, ir.ForKind.VECTORIZED)


class Memory:
    """A strided view of a list."""

    def __init__(self, shape, values=None, start=0, strides=None):
        self.shape, self.start = shape, start
        self.values = [math.nan] * math.prod(shape) if values is None else values
        self.strides = strides or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]

    def offset(self, indices):
        offset = self.start
        for index, extent, stride in zip(indices, self.shape, self.strides, strict=True):
            if not 0 <= index < extent:
                raise IndexError(f"{indices} is outside {self.shape}")
            offset += index * stride
        return offset

    def __getitem__(self, indices):
        return self.values[self.offset(indices)]

    def __setitem__(self, indices, value):
        self.values[self.offset(indices)] = value

    def part(self, starts, shape):
        start = self.start + sum(a * b for a, b in zip(starts, self.strides, strict=True))
        return Memory(shape, self.values, start, self.strides[len(starts) - len(shape) :])


def _quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_SCOPE = {
    "Memory": Memory,
    "inf": math.inf,
    "least": lambda a, b: a if a != a or a < b else b,
    "greatest": lambda a, b: a if a != a or a > b else b,
    "quotient": _quotient,
    "remainder": lambda a, b: a - b * _quotient(a, b),
}


def interpret(function, arguments):
    """Call `function` with a `Memory` for each parameter. Parallel and vector loops run backwards."""
    writer = _Writer()
    header = f"def main({', '.join(map(writer.expr, function.params))}):"
    sizes = [line for each in function.params for line in writer.sizes(each)]
    scope = dict(_SCOPE)
    exec("\n".join([header, *_indent(sizes + writer.stmt(function.body))]), scope)
    scope["main"](*arguments)


def _indent(lines):
    return [f" {line}" for line in lines or ["pass"]]


class _Writer:
    def __init__(self):
        self.names = {}

    def items(self, values):
        return f"({''.join(f'{self.expr(each)}, ' for each in values)})"

    def expr(self, value):
        match value:
            case ir.Var():
                return self.names.setdefault(value, f"v{len(self.names)}")
            case ir.IntImm() | ir.FloatImm():
                return repr(int(value.value) if math.isfinite(value.value) else value.value)
            case ir.BufferLoad():
                return f"{self.expr(value.buffer)}[{self.items(value.indices)}]"
            case ir.Binary() if type(value) in _FUNCTIONS:
                return _FUNCTIONS[type(value)] + self.items([value.a, value.b])
            case ir.Binary():
                return f"({self.expr(value.a)} {value.SYMBOL} {self.expr(value.b)})"
            case ir.Not():
                return f"(not {self.expr(value.a)})"
            case ir.Cast():
                return self.expr(value.value)
            case ir.Choice():
                test, a, b = map(self.expr, (value.condition, value.true_value, value.false_value))
                return f"({a} if {test} else {b})"
        raise NotImplementedError(repr(value))

    def sizes(self, buffer):
        symbols = ((axis, size) for axis, size in enumerate(buffer.shape) if isinstance(size, ir.Var))
        return [f"{self.expr(size)} = {self.expr(buffer)}.shape[{axis}]" for axis, size in symbols]

    def allocation(self, buffer):
        return f"{self.expr(buffer)} = Memory({self.items(buffer.shape)})"

    def stmt(self, stmt):
        match stmt:
            case ir.Seq():
                return [line for each in stmt.stmts for line in self.stmt(each)]
            case ir.BufferStore():
                return [f"{self.expr(stmt.buffer)}[{self.items(stmt.indices)}] = {self.expr(stmt.value)}"]
            case ir.For():
                return self.loop(stmt)
            case ir.Block():
                return self.block(stmt)
            case ir.IfThenElse():
                arms = (_indent(self.stmt(each)) for each in (stmt.then_case, ir.sequence(stmt.else_case)))
                return [f"if {self.expr(stmt.condition)}:", *next(arms), "else:", *next(arms)]
            case ir.Bind():
                return [f"{self.expr(stmt.var)} = {self.expr(stmt.value)}"]
            case ir.AllocBuffer():
                return [self.allocation(stmt.buffer)]
            case ir.DeclBuffer():
                shape, source = self.items(stmt.buffer.shape), self.expr(stmt.data.buffer)
                return [f"{self.expr(stmt.buffer)} = Memory({shape}, {source}.values)"]
            case ir.Break():
                return ["break"]
            case ir.Evaluate():
                return [self.expr(stmt.value)]
        raise NotImplementedError(repr(stmt))

    def loop(self, loop):
        var, body = self.expr(loop.var), self.stmt(loop.body)
        points = f"range{self.items([loop.start, loop.stop])}{'[::-1]' * (loop.kind in _CONCURRENT)}"
        if any(line.strip() == "break" for line in body) or _depth(loop) % 8:
            return [f"for {var} in {points}:", *_indent(body)]
        # Python nests only twenty loops in one function.
        return [f"def run({var}):", *_indent(body), f"for {var} in {points}: run({var})"]

    def block(self, block):
        lines = [f"{self.expr(axis.var)} = {self.expr(axis.value)}" for axis in block.axes]
        lines += map(self.allocation, block.alloc_buffers)
        for match in block.match_buffers:
            starts, shape = self.items(each.start for each in match.source.region), match.buffer.shape
            view, source = self.expr(match.buffer), self.expr(match.source.buffer)
            lines.append(f"{view} = {source}.part({starts}, {self.items(shape)})")
        if block.init is not None:
            reduced = (axis for axis in block.axes if axis.kind is ir.AxisKind.REDUCE)
            firsts = (f"{self.expr(axis.var)} == {self.expr(axis.domain.start)}" for axis in reduced)
            lines += [f"if {' and '.join(firsts) or True}:", *_indent(self.stmt(block.init))]
        lines += self.stmt(block.body)
        return lines if block.predicate is None else [f"if {self.expr(block.predicate)}:", *_indent(lines)]


def _depth(stmt):
    inner = (_depth(each) for each in ir.statements(getattr(stmt, "body", None)))
    return isinstance(stmt, ir.For) + max(inner, default=0)
