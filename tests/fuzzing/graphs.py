"""Random Relax graphs. Each operator is computed by NumPy as it is written.

The numbers stay small integers, so that every order of summing gives the same result.
"""

from typing import NamedTuple

import numpy as np

_DTYPES = ("float32", "int32", "float32", "int64", "float64")
_LARGEST, _MOST_ELEMENTS = 2**10, 20_000


class Tensor(NamedTuple):
    text: str
    shape: tuple[int | str, ...]
    value: np.ndarray


class Graph(NamedTuple):
    text: str
    arguments: list[np.ndarray]
    results: list[np.ndarray]


def graph(random):
    """A function of a few operators whose every choice comes from `random`."""
    return _Writer(random).graph()


def _without(shape, axis):
    return shape[:axis] + shape[axis + 1 :]


def _with(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])


class _Writer:
    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.generator = np.random.default_rng(random.randrange(2**16))
        self.sizes = {"n": self.pick((3, 1, 8, 19)), "m": self.pick((2, 1, 5))}
        self.parameters, self.tensors = [], []

    def graph(self):
        first = self.parameter(
            tuple(self.extent() for _ in range(self.random.randint(1, 3))), self.pick(_DTYPES)
        )
        kinds = [
            self.unary,
            self.binary,
            self.binary,
            self.where,
            self.astype,
            self.reduction,
            self.reduction,
        ]
        kinds += [self.matmul, self.permute, self.reshape, self.concat, self.slice, self.take, self.along]
        self.tensors, lines = [first], []
        for _ in range(self.random.randint(1, 5)):
            x = self.pick([self.tensors[-1]] * 4 + self.tensors)
            made = self.pick(kinds if x.shape else kinds[:5])(x)
            if made.value.size <= _MOST_ELEMENTS and np.abs(made.value).max(initial=0) <= _LARGEST:
                lines.append(f"v{len(lines)} = {made.text}")
                self.tensors.append(made._replace(text=f"v{len(lines) - 1}", value=np.asarray(made.value)))
        results = [self.tensors[-1], *[self.pick(self.tensors)] * self.pick((0, 0, 1))]
        return Graph(
            self.text(lines, results), [x.value for x in self.parameters], [x.value for x in results]
        )

    def text(self, lines, results):
        params = (f'{x.text}: R.Tensor({x.shape}, "{x.value.dtype}")' for x in self.parameters)
        outputs = sorted({x.text for x in results if x.text[0] == "v"})
        if outputs and self.pick((False, True)):
            lines = [
                "with R.dataflow():",
                *(f"    {line}" for line in [*lines, f"R.output({', '.join(outputs)})"]),
            ]
        sizes = sorted({each for x in self.parameters for each in x.shape if each in self.sizes})
        body = [
            *(f"{name} = T.int64()" for name in sizes),
            *lines,
            f"return ({''.join(f'{x.text}, ' for x in results)})",
        ]
        head = ["@I.ir_module", "class Module:", "    @R.function", f"    def main({', '.join(params)}):"]
        return "\n".join([*head, *(f"        {line}" for line in body), ""])

    def extent(self):
        return self.pick((4, 2, 3, 1, 6, 17, 32, "n", "n", "m"))

    def axis(self, x):
        """An axis, and one of its two spellings."""
        axis = self.random.randrange(len(x.shape))
        return axis, self.pick((axis, axis - len(x.shape)))

    def parameter(self, shape, dtype, low=-3, high=4):
        value = self.generator.integers(low, high, [self.sizes.get(each, each) for each in shape])
        self.parameters.append(Tensor(f"x{len(self.parameters)}", shape, np.asarray(value, dtype)))
        return self.parameters[-1]

    def like(self, x):
        """An operand that broadcasts to the shape of `x`."""
        kind, dtype = self.pick(("known", "known", "constant", "new")), x.value.dtype
        if kind == "constant":
            number = self.random.randint(-2, 3)
            return Tensor(f'R.const({number}, "{dtype}")', (), np.array(number, dtype))
        if kind == "new":
            tail = x.shape[self.random.randint(0, len(x.shape)) :]
            return self.parameter(tuple(self.pick((each, each, 1)) for each in tail), dtype)
        return self.pick(
            [
                y
                for y in self.tensors
                if y.value.dtype == dtype
                and len(y.shape) <= len(x.shape)
                and all(b in (a, 1) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))
            ]
        )

    def unary(self, x):
        meanings = {"negative": np.negative, "abs": np.abs, "sign": np.sign, "square": np.square}
        name, meaning = self.pick([*meanings.items(), ("nn.relu", lambda v: np.maximum(v, 0))])
        return Tensor(f"R.{name}({x.text})", x.shape, meaning(x.value))

    def binary(self, x):
        name, y = self.pick(("add", "subtract", "multiply", "maximum", "minimum")), self.like(x)
        a, b = self.pick(((x, y), (y, x)))
        return Tensor(f"R.{name}({a.text}, {b.text})", x.shape, getattr(np, name)(a.value, b.value))

    def where(self, x):
        name, y, z = self.pick(("less", "equal", "greater_equal")), self.like(x), self.like(x)
        value = np.where(getattr(np, name)(x.value, y.value), x.value, z.value)
        return Tensor(f"R.where(R.{name}({x.text}, {y.text}), {x.text}, {z.text})", x.shape, value)

    def astype(self, x):
        dtype = self.pick(_DTYPES)
        return Tensor(f'R.astype({x.text}, "{dtype}")', x.shape, x.value.astype(dtype))

    def reduction(self, x):
        name, keeps, (axis, spelled) = (
            self.pick(("sum", "sum", "max", "min", "argmax")),
            self.pick((False, True)),
            self.axis(x),
        )
        value = getattr(np, name)(x.value, axis=axis, keepdims=keeps)
        shape = _with(x.shape, axis, 1) if keeps else _without(x.shape, axis)
        dtype = "int64" if name == "argmax" else x.value.dtype
        return Tensor(f"R.{name}({x.text}, axis={spelled}, keepdims={keeps})", shape, value.astype(dtype))

    def matmul(self, x):
        columns, is_turned = self.extent(), self.pick((False, True))
        w = self.parameter((x.shape[-1], columns)[:: -1 if is_turned else 1], x.value.dtype)
        text = f"R.matmul({x.text}, {f'R.permute_dims({w.text})' if is_turned else w.text})"
        return Tensor(text, (*x.shape[:-1], columns), x.value @ (w.value.T if is_turned else w.value))

    def permute(self, x):
        axes = self.random.sample(range(len(x.shape)), len(x.shape))
        shape = tuple(x.shape[axis] for axis in axes)
        return Tensor(f"R.permute_dims({x.text}, axes={axes})", shape, x.value.transpose(axes))

    def reshape(self, x):
        axis, _ = self.axis(x)
        before, (extent, *after) = x.shape[:axis], x.shape[axis:]
        if after and type(extent) is type(after[0]) is int:
            shape = (*before, *self.pick(((extent * after[0],), (after[0], extent))), *after[1:])
        else:
            shape = (
                *before,
                *((2, extent // 2) if type(extent) is int and extent % 2 == 0 else (1, extent)),
                *after,
            )
        value = x.value.reshape([self.sizes.get(each, each) for each in shape])
        return Tensor(f"R.reshape({x.text}, R.shape([{', '.join(map(str, shape))}]))", shape, value)

    def static_axis(self, x):
        axes = [axis for axis, extent in enumerate(x.shape) if type(extent) is int]
        return self.pick(axes) if axes else None

    def concat(self, x):
        if (axis := self.static_axis(x)) is None:
            return self.unary(x)
        y = self.pick([y for y in self.tensors if y.shape == x.shape and y.value.dtype == x.value.dtype])
        value = np.concatenate((x.value, y.value), axis)
        return Tensor(
            f"R.concat(({x.text}, {y.text}), axis={axis})", _with(x.shape, axis, value.shape[axis]), value
        )

    def slice(self, x):
        if (axis := self.static_axis(x)) is None:
            return self.unary(x)
        extent, step = x.shape[axis], self.pick((1, 2, 3, -1, -2))
        start = self.random.randrange(extent)
        stop = self.random.randint(start + 1, extent + 2) if step > 0 else -extent - 1
        value = x.value.take(range(extent)[start:stop:step], axis)
        text = f"R.strided_slice({x.text}, [{axis}], [{start}], [{stop}], [{step}])"
        return Tensor(text, _with(x.shape, axis, value.shape[axis]), value)

    def take(self, x):
        axis, spelled = self.axis(x)
        indices = self.parameter((self.pick((3, 1, "m")),), "int64", 0, x.value.shape[axis])
        shape = _with(x.shape, axis, indices.shape[0])
        return Tensor(
            f"R.take({x.text}, {indices.text}, axis={spelled})", shape, x.value.take(indices.value, axis)
        )

    def along(self, x):
        name, (axis, spelled) = self.pick(("flip", "cumsum", "sort")), self.axis(x)
        value = getattr(np, name)(x.value, axis).astype(x.value.dtype)
        return Tensor(f"R.{name}({x.text}, axis={spelled})", x.shape, value)
