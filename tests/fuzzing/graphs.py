"""Random Relax graphs. Each operator is computed by NumPy as it is written.

The numbers stay small integers, so that every order of summing gives the same result.
"""

from typing import NamedTuple

import numpy as np

_DTYPES = ("float32", "int32", "float32", "int64", "float64")
_LARGEST, _MOST_ELEMENTS = 2**12, 400_000


class Tensor(NamedTuple):
    text: str
    shape: tuple[int | str, ...]
    value: np.ndarray


class Graph(NamedTuple):
    text: str
    arguments: list[np.ndarray]
    results: list[np.ndarray]
    weights: list[int]
    """The positions of the arguments to bind, in the forms that bind any."""


def graph(random):
    """A function of a few operators whose every choice comes from `random`."""
    return _Writer(random).graph()


def _magnitude(x):
    return np.abs(x.value).max(initial=0)


def _sums_exactly(x, count):
    """Whether float32 holds every sum of `count` elements of `x`."""
    return int(_magnitude(x)) * count <= 2**24


def _without(shape, axis):
    return shape[:axis] + shape[axis + 1 :]


def _with(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])


class _Writer:
    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.generator = np.random.default_rng(random.randrange(2**16))
        self.is_large = self.pick((False, True, True))
        lengths = (40, 67, 130) if self.is_large else (3, 1, 8, 19, 0)
        self.sizes = {"n": self.pick(lengths), "m": self.pick((2, 1, 5))}
        self.parameters, self.tensors = [], []

    def graph(self):
        self.tensors, lines = [self.parameter(self.first_shape(), self.pick(_DTYPES))], []
        for _ in range(self.random.randint(3, 7) if self.is_large else self.random.randint(1, 5)):
            x = self.pick([self.tensors[-1]] * 8 + self.tensors)
            made = self.pick(self.kinds(x))(x)
            if made and made.value.size <= _MOST_ELEMENTS and _magnitude(made) <= _LARGEST:
                lines.append(f"v{len(lines)} = {made.text}")
                self.tensors.append(made._replace(text=f"v{len(lines) - 1}", value=np.asarray(made.value)))
        results = [self.tensors[-1], *[self.pick(self.tensors)] * self.pick((0, 0, 1))]
        arguments = [x.value for x in self.parameters]
        text = self.text(lines, results)
        weights = [at for at in range(len(arguments)) if self.random.randrange(8) < (6 if at else 1)]
        return Graph(text, arguments, [x.value for x in results], weights)

    def first_shape(self):
        if not self.is_large:
            return tuple(self.extent() for _ in range(self.random.randint(1, 3)))
        batch, channels = self.pick((1, 2, 3, "m")), self.pick((8, 3, 32, 20))
        image = (batch, channels, self.pick((14, 9, 20)), self.pick((14, 16, 23)))
        matrix = (self.extent(), self.extent())
        return self.pick((matrix, matrix, (batch, *matrix), image, image, (self.pick((4, 20)), 9000)))

    def kinds(self, x):
        """The operators that may take `x`, each as often as it should. One that gives None is skipped."""
        kinds = [self.unary, self.binary, self.binary, self.where, self.astype]
        if x.shape:
            kinds += [self.reduction, self.reduction, self.centred, self.matmul, self.matmul, self.permute]
            kinds += [self.reshape, self.concat, self.slice, self.take, self.along, self.pad]
        if len(x.shape) == 4 and str not in map(type, x.shape[1:]):
            kinds += [self.convolution] * 8 + [self.pool] * 2
        if len(x.shape) > 1 and x.value.dtype.kind == "f":
            kinds += [self.attention] * 2
        return kinds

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
        if self.is_large:
            return self.pick((64, 96, 33, 130, 257, 10, "n"))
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

    def reduction(self, x, keeps=False, names=("sum", "sum", "max", "min", "argmax")):
        (axis, spelled), keeps = self.axis(x), keeps or self.pick((False, True))
        name = self.pick(names) if x.value.size else "sum"
        if name == "sum" and not _sums_exactly(x, x.value.shape[axis]):
            return None
        value = getattr(np, name)(x.value, axis=axis, keepdims=keeps)
        shape = _with(x.shape, axis, 1) if keeps else _without(x.shape, axis)
        dtype = "int64" if name == "argmax" else x.value.dtype
        return Tensor(f"R.{name}({x.text}, axis={spelled}, keepdims={keeps})", shape, value.astype(dtype))

    def centred(self, x):
        """A reduction that is broadcast back, as in a softmax or a norm."""
        y = self.reduction(x, keeps=True, names=("max", "sum"))
        return y and Tensor(f"R.subtract({x.text}, {y.text})", x.shape, x.value - y.value)

    def weights(self, x, shape):
        """Of a contraction. They are small, so that more operators can follow."""
        return self.parameter(shape, x.value.dtype, -1, 2)

    def matmul(self, x):
        if not _sums_exactly(x, x.value.shape[-1]):
            return None
        columns, is_turned = self.extent(), self.pick((False, True))
        w = self.weights(x, (x.shape[-1], columns)[:: -1 if is_turned else 1])
        text = f"R.matmul({x.text}, {f'R.permute_dims({w.text})' if is_turned else w.text})"
        value = np.einsum("...k,jk->...j" if is_turned else "...k,kj->...j", x.value, w.value)
        return Tensor(text, (*x.shape[:-1], columns), value)

    def attention(self, x):
        """Its scores lie so far apart that each row takes the mean of some values, which is rounded down."""
        if not x.value.size or not _sums_exactly(x, x.value.shape[-1]):
            return None
        dtype, keys, features = x.value.dtype, self.pick((17, 64, 130, 257)), self.pick((5, 16, 33))
        batch = self.pick(((), x.shape[:-2]))
        k, v = self.weights(x, (*batch, x.shape[-1], keys)), self.parameter((*batch, keys, features), dtype)
        text, scores = f'R.matmul({x.text}, {k.text}) * R.const(1024, "{dtype}")', x.value @ k.value
        if diagonal := self.pick((0, 1, 1, 30)):
            hidden = f'R.full(({x.shape[-2]}, {keys}), R.const(float("-inf"), "{dtype}"))'
            text += f" + R.triu({hidden}, {diagonal})"
            scores = scores + np.triu(np.full(scores.shape[-2:], -np.inf), diagonal)
        chosen = scores == scores.max(-1, keepdims=True)
        mean = chosen @ v.value.astype("float64") / chosen.sum(-1, keepdims=True)
        text = f'R.floor(R.matmul(R.nn.softmax({text}), {v.text}) + R.const(0.001, "{dtype}"))'
        return Tensor(text, (*x.shape[:-1], features), np.floor(mean + 0.001).astype(dtype))

    def windows(self, x, dilation, filler):
        """The windows of an image, on two more axes, and the arguments that ask for them."""
        size, stride = self.pick((3, 1, 3, 2)), self.pick((1, 1, 2))
        reach = (size - 1) * dilation + 1
        padding = self.pick((size // 2, 0))
        if min(x.shape[2:]) + 2 * padding < reach:
            return x.value[..., None, None], "strides=1"
        padded = np.pad(x.value, [(0, 0), (0, 0), *[(padding, padding)] * 2], constant_values=filler)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (reach, reach), (2, 3))
        text = f"strides={stride}, padding={padding}, dilation={dilation}"
        return windows[:, :, ::stride, ::stride, ::dilation, ::dilation], text

    def convolution(self, x):
        channels = x.shape[1]
        if not _sums_exactly(x, 9 * channels):
            return None
        windows, arguments = self.windows(x, self.pick((1, 1, 1, 2)), 0)
        groups = self.pick((1, 1, 1, channels, 2 - channels % 2))
        filters = self.pick((8, 3, 32, 17, 48)) if groups < channels else 1
        w = self.weights(x, (groups * filters, channels // groups, *windows.shape[4:]))
        parts = zip(np.split(windows, groups, 1), np.split(w.value, groups), strict=True)
        value = np.concatenate([np.einsum("nchwrs,fcrs->nfhw", *each) for each in parts], 1)
        text = f"R.nn.conv2d({x.text}, {w.text}, {arguments}, groups={groups})"
        return Tensor(text, (x.shape[0], *value.shape[1:]), value)

    def pool(self, x):
        windows, arguments = self.windows(x, 1, -2 * _LARGEST)
        text = f"R.nn.max_pool2d({x.text}, pool_size={windows.shape[-1]}, {arguments})"
        return Tensor(text, (x.shape[0], *windows.shape[1:4]), windows.max((4, 5)))

    def pad(self, x):
        widths = [(self.pick((0, 1, 2)), self.pick((0, 1))) if type(n) is int else (0, 0) for n in x.shape]
        value = np.pad(x.value, widths)
        shape = tuple(n if type(n) is str else length for n, length in zip(x.shape, value.shape, strict=True))
        return Tensor(f"R.nn.pad({x.text}, {[width for pair in widths for width in pair]})", shape, value)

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
            return None
        y = self.pick([y for y in self.tensors if y.shape == x.shape and y.value.dtype == x.value.dtype])
        value = np.concatenate((x.value, y.value), axis)
        return Tensor(
            f"R.concat(({x.text}, {y.text}), axis={axis})", _with(x.shape, axis, value.shape[axis]), value
        )

    def slice(self, x):
        if (axis := self.static_axis(x)) is None:
            return None
        extent, step = x.shape[axis], self.pick((1, 2, 3, -1, -2))
        start = self.random.randrange(extent)
        stop = self.random.randint(start + 1, extent + 2) if step > 0 else -extent - 1
        value = x.value.take(range(extent)[start:stop:step], axis)
        text = f"R.strided_slice({x.text}, [{axis}], [{start}], [{stop}], [{step}])"
        return Tensor(text, _with(x.shape, axis, value.shape[axis]), value)

    def take(self, x):
        axis, spelled = self.axis(x)
        if not x.value.size:
            return None
        indices = self.parameter((self.pick((3, 1, "m")),), "int64", 0, x.value.shape[axis])
        shape = _with(x.shape, axis, indices.shape[0])
        return Tensor(
            f"R.take({x.text}, {indices.text}, axis={spelled})", shape, x.value.take(indices.value, axis)
        )

    def along(self, x):
        name, (axis, spelled) = self.pick(("flip", "cumsum", "sort")), self.axis(x)
        value = getattr(np, name)(x.value, axis).astype(x.value.dtype)
        return Tensor(f"R.{name}({x.text}, axis={spelled})", x.shape, value)
