"""Runs a generated TensorIR script by walking its syntax tree. It shares no code with the compiler."""

import ast
import copy
import itertools
import math

import numpy as np

from tests.fuzzing import numerics
from tests.fuzzing.numerics import DTYPES, FLOATS, Value

_SYMBOLS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
}  # fmt: skip
_ADAPTING = {"&", "|", "^", "<<", ">>"}
_MOST_STATEMENTS = 60_000


class Undecided(Exception):
    """The call branches on a value that the manual leaves open, or is too long to follow."""


class StoreOutside(Exception):
    """The call stores outside a buffer."""


class _Break(Exception):
    pass


class _Continue(Exception):
    pass


class _Return(Exception):
    pass


class Memory:
    """A buffer, with a `Value` for each element."""

    def __init__(self, shape, dtype, numbers=None):
        self.shape, self.dtype, self.is_parameter, self.start = shape, dtype, numbers is not None, 0
        self.data = 0  # Where `.data` points, from which a view's offset counts.
        self.values = [Value(dtype, each) for each in numbers or [None] * math.prod(shape)]

    def offset(self, indices):
        offset = 0
        for index, extent in zip(indices, self.shape, strict=True):
            if not 0 <= _known(index) < extent:
                raise IndexError(indices)
            offset = offset * extent + index.number
        return self.start + offset

    def view(self, shape, start):
        view = copy.copy(self)
        view.shape, view.start = shape, self.data + start
        return view

    def as_argument(self):
        """A callee is given the address of the first element."""
        argument = copy.copy(self)
        argument.data = self.start
        return argument


def numbers_of(array):
    with np.errstate(invalid="ignore"):  # Random bits may be a signalling NaN.
        return (array.astype("float64") if array.dtype.name in FLOATS else array).ravel().tolist()


def run(script, functions, name, arguments):
    """Call one of the `def`s of a script. Gives its result, and each array as a list of `Value`s."""
    arrays = {name: each for name, each in arguments.items() if isinstance(each, np.ndarray)}
    distinct = {id(each): Memory(each.shape, each.dtype.name, numbers_of(each)) for each in arrays.values()}
    memories = {name: distinct[id(each)] for name, each in arrays.items()}
    has_empty = any(each.size == 0 for each in arrays.values())
    machine = _Machine(script.generation, script.index_dtype, functions, has_empty)
    try:
        with np.errstate(all="ignore"):
            result = machine.call(name, (arguments | memories).values())
    except (IndexError, ZeroDivisionError, StoreOutside):
        if has_empty:  # The generators keep an index inside an array only if that has an element.
            raise Undecided from None
        raise
    return result, {name: memory.values for name, memory in memories.items()}


def _known(value):
    if type(value) is not Value:
        return value
    if value.number is None or value.shaky:
        raise Undecided
    return value.number


def _lanewise(operation, *operands):
    """A vector is a list, and a scalar beside one is broadcast."""
    if list not in map(type, operands):
        return operation(*operands)
    lanes = [each if type(each) is list else itertools.repeat(each) for each in operands]
    return list(map(operation, *lanes))


def _callee(node):
    return node.func.attr if isinstance(node.func, ast.Attribute) else node.func.id


def _is_bare(value):
    return type(value) in (int, float, bool)


def _typed(value):
    if type(value) is float:
        return Value("float32", numerics.rounded(value, "float32"))
    if type(value) is int:
        return Value("int32" if -(2**31) <= value < 2**31 else "int64" if value < 2**63 else "uint64", value)
    return Value("bool", int(value)) if type(value) is bool else value


def _literal(number, dtype):
    """`number`, of any precision, as a constant of `dtype`."""
    exact = Value("float64", float(number)) if isinstance(number, float | str) else _typed(number)
    return numerics.cast(exact, dtype)


class _Machine:
    def __init__(self, generation, index_dtype, functions, has_empty):
        self.generation, self.index_dtype = generation, index_dtype
        self.functions, self.has_empty = functions, has_empty
        self.budget = _MOST_STATEMENTS
        self.names, self.overlaps = {}, False
        self.reduce_axes, self.sums = [], {}
        self.total = self.sum = None
        """In a block's update: the running total, and the `Sum` that follows its terms."""

    def call(self, name, arguments):
        function, callee = self.functions[name], copy.copy(self)
        params = function.args.args
        arguments = [each.as_argument() if type(each) is Memory else each for each in arguments]
        callee.names = {param.arg: each for param, each in zip(params, arguments, strict=True)}
        callee.reduce_axes, callee.total = [], None
        storages = [id(each.values) for each in callee.names.values() if type(each) is Memory]
        callee.overlaps = len(set(storages)) < len(storages)
        for param in params:
            if isinstance(param.annotation, ast.Call):
                callee._match(callee.names[param.arg], param.annotation.args[0])
        try:
            return callee.execute(function.body)
        except _Return as returned:
            return self.converted(returned.args[0], function.returns.attr)
        finally:
            self.budget = callee.budget

    def _match(self, memory, shape):
        """Give their values to the symbolic sizes in the declared `shape` of an argument."""
        for size, extent in zip(shape.elts, memory.shape, strict=True):
            if isinstance(size, ast.Name):
                self.names[size.id] = Value(self.index_dtype, extent)
        return memory

    def _rely_on_independence(self):
        """A marked loop or a reduction promises what two arguments that overlap make untrue."""
        if self.overlaps:
            raise Undecided

    def execute(self, body):
        self.budget -= len(body)
        if self.budget < 0:
            raise Undecided
        for node in body:
            getattr(self, type(node).__name__)(node)

    def value(self, node):
        return getattr(self, type(node).__name__)(node)

    def converted(self, value, dtype):
        if _is_bare(value):
            return (
                numerics.cast(_typed(value), dtype) if self.generation == "tirx" else _literal(value, dtype)
            )
        return _lanewise(lambda lane: numerics.cast(lane, dtype), value)

    # Statements

    def Assign(self, node):
        self._follow_sum(node.targets[0])
        self._assign(node.targets[0], self.value(node.value))

    def AugAssign(self, node):
        self._follow_sum(node.target)
        operands = self.value(node.target), self.value(node.value)
        self._assign(node.target, self._binary(_SYMBOLS[type(node.op)], *operands))

    def _follow_sum(self, target):
        """In a reduction block, the terms that are added to a float element may come in any order."""
        self.total = None
        if self.reduce_axes and isinstance(target, ast.Subscript):
            self._rely_on_independence()
            memory = self.names[target.value.id]
            if memory.dtype in FLOATS:
                offset = memory.offset(self._indices(target))
                self.total = memory.values[offset]
                if (target, offset) not in self.sums:
                    self.sums[target, offset] = numerics.Sum(self.total)
                self.sum = self.sums[target, offset]

    def AnnAssign(self, node):
        value, dtype = self.value(node.value), node.annotation.attr
        self.names[node.target.id] = _typed(value) if dtype == "let" else self.converted(value, dtype)

    def _assign(self, target, value):
        if isinstance(target, ast.Tuple):
            for each, item in zip(target.elts, value, strict=True):
                self._assign(each, item)
        elif isinstance(target, ast.Subscript):
            self._store(target, value)
        elif value is not None:  # None stands for what the arguments have given already.
            # Every name is defined in one place, so one that is there already has the dtype to convert to.
            old = self.names.get(target.id)
            self.names[target.id] = self.converted(value, old.dtype) if type(old) is Value else _typed(value)

    def _store(self, target, value):
        memory = self.names[target.value.id]

        def store(lane, *indices):
            try:
                offset = memory.offset(indices)
            except IndexError:
                raise StoreOutside from None
            is_rounded = memory.is_parameter and memory.dtype == "bfloat16"
            memory.values[offset] = lane._replace(shaky=False) if is_rounded else lane

        _lanewise(store, self.converted(value, memory.dtype), *self._indices(target))

    def For(self, node):
        bounds = [_typed(self.value(each)) for each in node.iter.args]
        if _callee(node.iter) in ("parallel", "vectorized", "thread_binding"):
            self._rely_on_independence()
        if _callee(node.iter) == "grid":
            points = itertools.product(
                *([Value(each.dtype, i) for i in range(each.number)] for each in bounds)
            )
        else:
            dtype = max((each.dtype for each in bounds), key=numerics.RANK.get)
            points = ([Value(dtype, i)] for i in range(*map(_known, bounds)))
        names = [each.id for each in getattr(node.target, "elts", [node.target])]
        for point in points:
            self.names.update(zip(names, point, strict=True))
            if not self._iterate(node.body):
                break

    def While(self, node):
        while _known(self.value(node.test)) and self._iterate(node.body):
            pass

    def _iterate(self, body):
        """Whether the loop goes on."""
        try:
            self.execute(body)
        except _Break:
            return False
        except _Continue:
            pass
        return True

    def If(self, node):
        self.execute(node.body if _known(self.value(node.test)) else node.orelse)

    def With(self, node):
        if _callee(node.items[0].context_expr) == "init":
            if not any(axis.number for axis in self.reduce_axes):
                self.execute(node.body)
            return
        self.reduce_axes = []
        self._iterate(node.body)  # `T.where` leaves it as `continue` does.
        self.reduce_axes, self.total = [], None

    def Break(self, node):
        raise _Break

    def Continue(self, node):
        raise _Continue

    def Return(self, node):
        raise _Return(self.value(node.value))

    def Expr(self, node):
        if _callee(node.value) in self.functions:
            self.value(node.value)
        elif _callee(node.value) == "where" and not _known(self.value(node.value.args[0])):
            raise _Continue

    # Expressions

    def Constant(self, node):
        return node.value

    def Name(self, node):
        return self.names[node.id]

    def Tuple(self, node):
        return tuple(map(self.value, node.elts))

    List = Tuple

    def Slice(self, node):
        start, stop = _typed(self.value(node.lower)), _typed(self.value(node.upper))
        return [Value(start.dtype, i) for i in range(_known(start), _known(stop))]

    def _indices(self, node):
        indices = self.value(node.slice)
        return map(_typed, indices if type(indices) is tuple else [indices])

    def Subscript(self, node):
        memory = self.names[node.value.id]
        return _lanewise(lambda *indices: memory.values[memory.offset(indices)], *self._indices(node))

    def BinOp(self, node):
        return self._binary(_SYMBOLS[type(node.op)], self.value(node.left), self.value(node.right))

    def _operands(self, a, b, adapts=False):
        """Both operands with a dtype. A bare number is converted once, to the dtype of the operation."""
        if _is_bare(a) == _is_bare(b):
            return _typed(a), _typed(b)
        if _is_bare(a):
            return self._operands(b, a, adapts)[::-1]
        dtype = a[0].dtype if type(a) is list else a.dtype
        return a, self.converted(b, dtype if adapts else max(dtype, _typed(b).dtype, key=numerics.RANK.get))

    def _binary(self, symbol, a, b):
        if type(a) is type(b) is Value:
            result = numerics.binary(symbol, a, b)
        else:
            adapts = symbol in _ADAPTING or (symbol in numerics.COMPARISONS and self.generation != "tirx")
            result = _lanewise(lambda x, y: numerics.binary(symbol, x, y), *self._operands(a, b, adapts))
        if symbol in ("+", "-") and (a is self.total or b is self.total) and type(result) is Value:
            is_exact = self.sum.stays_exact_with(self.converted(b if a is self.total else a, result.dtype))
            result = self.total = result if is_exact else Value(result.dtype, None)
        return result

    def UnaryOp(self, node):
        value = self.value(node.operand)
        if not isinstance(node.op, ast.USub):
            return _lanewise(lambda lane: numerics.unary("~", lane), value)
        if _is_bare(value):
            return -value
        return _lanewise(lambda lane: numerics.binary("*", lane, _literal(-1, lane.dtype)), value)

    def Compare(self, node):
        left = self.value(node.left)
        for op, operand in zip(node.ops, node.comparators, strict=True):
            right = self.value(operand)
            result = self._binary(_SYMBOLS[type(op)], left, right)
            if len(node.ops) > 1 and not result.number:
                break
            left = right
        return result

    def BoolOp(self, node):
        for operand in node.values:
            result = self.value(operand)
            if self._tested(result) != isinstance(node.op, ast.And):
                break
        return result

    def IfExp(self, node):
        return self._choice(node.test, node.body, node.orelse)

    def _tested(self, condition):
        """Its number. What is skipped for an open one might have read an empty array."""
        return _known(condition) if self.has_empty else condition.number

    def _choice(self, test, *arms):
        """Both arms have one dtype. Only the chosen one runs."""
        chosen = self._tested(self.value(test))
        if chosen is None:
            return _lanewise(lambda lane: Value(lane.dtype, None), self.value(arms[1]))
        return self.value(arms[0] if chosen else arms[1])

    def Call(self, node):
        name = _callee(node)
        if name == "if_then_else":
            return self._choice(*node.args)
        if name == "match_buffer":
            return self._match(self.value(node.args[0]), node.args[1])
        if not node.args:
            return None
        args = [self.value(each) for each in node.args]
        if name in self.functions:
            return self.call(name, args)
        if name in DTYPES:
            is_literal = _is_bare(args[0]) or isinstance(args[0], str)
            return _literal(args[0], name) if is_literal else self.converted(args[0], name)
        if hasattr(self, f"_call_{name}"):
            return getattr(self, f"_call_{name}")(*args)
        if name == "decl_buffer":
            data, start = (each.value for each in node.keywords)
            return self.names[data.value.id].view(tuple(map(_known, args[0])), _known(self.value(start)))
        if name.startswith(("alloc_", "sblock_alloc_")):
            return Memory(tuple(map(_known, args[0])), args[1])
        if len(args) == 2:
            return self._binary(name, *args)
        if name == "round":
            name = "round_away" if self.generation == "classic" else "nearbyint"
        return _lanewise(lambda lane: numerics.unary(name, lane), args[0])

    def _call_Cast(self, dtype, value):
        return self.converted(value, dtype.partition("x")[0])

    def _call_reinterpret(self, dtype, value):
        return _lanewise(lambda lane: numerics.reinterpret(lane, dtype.partition("x")[0]), value)

    def _call_Select(self, test, a, b):
        def select(chosen, x, y):
            return Value(x.dtype, None) if chosen.number is None else x if chosen.number else y

        return _lanewise(select, test, _typed(a), _typed(b))

    def _call_fma(self, a, b, total):
        return self._binary("+", numerics.exact_product(a, b), total)

    def _call_ramp(self, base, stride, lanes):
        base = _typed(base)
        return [self._binary("+", base, lane * stride) for lane in range(lanes)]

    def _call_Broadcast(self, value, lanes):
        return [_typed(value)] * lanes

    def _call_Shuffle(self, vectors, picks):
        lanes = [lane for vector in vectors for lane in vector]
        return [lanes[pick] for pick in picks] if len(picks) > 1 else lanes[picks[0]]

    def _call_local_scalar(self, dtype):
        return Value(dtype, None)

    def _call_spatial(self, extent, value):
        return value

    def _call_reduce(self, extent, value):
        self.reduce_axes.append(value)
        return value

    def _call_remap(self, kinds, values):
        self.reduce_axes += [value for kind, value in zip(kinds, values, strict=True) if kind == "R"]
        return values if len(values) > 1 else values[0]
