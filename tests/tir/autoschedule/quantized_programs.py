"""Random products of narrow integers, of weights that must be decoded, and of a few rows."""

import numpy as np

from tests.tir.autoschedule.programs import Program, at, new_program, shuffled, with_epilogue


class WideProgram(Program):
    """Its integers take every value of their dtype, and often the extreme ones."""

    def arguments(self):
        values = np.random.default_rng(self.rng.randrange(1 << 32))

        def integers(shape, dtype):
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            anything = values.integers(low, high, shape, dtype, endpoint=True)
            ends = values.choice(np.array([low, high], dtype), shape)
            return np.where(values.random(shape) < 0.5, ends, anything)

        return [
            integers(each.shape, each.dtype) if each.dtype.kind in "iu" else each
            for each in super().arguments()
        ]


def integer_product(rng):
    p = WideProgram(rng, "int32", blocks=rng.random() < 0.7)
    batch, terms = rng.choice(["", "", "b"]), rng.choice(["k", "k", "kc"])
    p.axes(batch + "ij" + terms, 1_000_000)

    def operand(name, own):
        axes, dtype = (
            shuffled(rng, batch + own + terms),
            rng.choice(["int8", "uint8"] * 3 + ["int16", "uint16"]),
        )
        value = f'T.Cast("int32", {p.param(name, axes, dtype)})'
        zero_point = rng.choice(["none", "none", "constant", "loaded"])
        if zero_point != "none":
            value += (
                " - 3"
                if zero_point == "constant"
                else f' - T.Cast("int32", {p.param(name + "z", own, dtype)})'
            )
        if rng.random() < 0.6:
            return f"({value})"
        p.stage(p.temporary(name + "_wide", axes), axes, value)
        return at(name + "_wide", axes)

    term, spatial = f"{operand('a', 'i')} * {operand('x', 'j')}", batch + "ij"
    return with_epilogue(p, spatial, lambda out: p.stage(out, spatial, term, terms, init=rng.choice("01")))


class ByteProgram(WideProgram):
    weights = ()

    def text(self):
        positions = [at for at, (name, _, _) in enumerate(self.params) if name in self.weights]
        return super().text().replace('noalias": True', f'noalias": True, "tx.weights": {positions}')

    def arguments(self):
        """Its bytes are often small but for a few, so that some tiles could saturate and others cannot."""
        values, arguments = np.random.default_rng(self.rng.randrange(1 << 32)), super().arguments()
        for each in arguments:
            if each.itemsize == 1 and self.rng.random() < 0.6:
                each[values.random(each.shape) > 3 / each.size] //= 2
        return arguments


def byte_product(rng):
    p = ByteProgram(rng, "int32", blocks=rng.random() < 0.7)
    batch, rows = rng.choice(["", "", "b"]), rng.choice(["i", "i", "hi"])
    p.sizes.update(b=2, h=3, i=rng.choice([1, 3, 13, 37, 67, 200]), j=rng.choice([16, 17, 47, 100, 260]))
    p.sizes["k"] = rng.choice([32, 33, 34, 67, 128, 1031])
    p.symbolic.update(axis for axis in batch + rows + "j" if rng.random() < 0.25)
    p.weights = rng.choice([(), ("x",), ("x", "xz"), ("a",)])

    def operand(name, axes, own):
        dtype = rng.choice(["int8", "uint8"])
        value, kind = f'T.Cast("int32", {p.param(name, axes, dtype)})', rng.randrange(4)
        if kind > 1:
            zero = p.param(name + "z", rng.choice(["", own]), rng.choice([dtype, "int32"]))
            return f'({value} - T.Cast("int32", {zero}))'
        return f"({value} + 3)" if kind else value

    a, x = operand("a", batch + rows + "k", "i"), operand("x", batch + shuffled(rng, "jk"), "j")
    spatial = batch + rows + "j"
    output = p.param("out", spatial)
    p.stage(p.temporary("raw", spatial), spatial, f"{a} * {x}", "k", init=rng.choice("01"))
    p.stage(output, spatial, f"{at('raw', spatial)} + {p.param('bias', 'j')}")
    return p


def integer_convolution(rng):
    p = WideProgram(rng, "int32")
    size, layout = p.sizes, rng.choice(["{}, {}, {}", "{1}, {2}, {0}"])
    size.update(c=rng.choice([3, 8, 17]), f=rng.choice([5, 24]), r=3, s=3, h=9, w=rng.choice([7, 18]))
    size.update(u=size["h"] + 2, v=size["w"] + 2)
    p.param("x", layout.format(*"chw").split(", "), rng.choice(["int8", "uint8"]))
    weight = p.param("k", rng.choice(["fcrs", "rscf"]), "int8")

    def padded(u, v):
        inside = f"1 <= {u} and {u} <= {size['h']} and 1 <= {v} and {v} <= {size['w']}"
        index = layout.format("c", f"{u} - 1", f"{v} - 1")
        return f'T.if_then_else({inside}, T.Cast("int32", x[{index}]) - 5, 0)'

    pixel = padded("h + r", "w + s")
    if rng.random() < 0.7:
        p.stage(p.temporary("pad", layout.format(*"cuv").split(", ")), "cuv", padded(*"uv"))
        pixel = f"pad[{layout.format('c', 'h + r', 'w + s')}]"
    term = f'{pixel} * T.Cast("int32", {weight})'
    return with_epilogue(p, "fhw", lambda out: p.stage(out, "fhw", term, "crs"))


def decoded_product(rng):
    """Its floats are small whole numbers, so every sum is exact."""
    p = WideProgram(rng, "float32", blocks=rng.random() < 0.8)
    size, order, packed = p.sizes, rng.choice(["jk", "kj"]), rng.choice("jkk")
    word, bits = rng.choice(
        [("uint32", 4), ("int32", 4), ("uint8", 4), ("uint32", 8), ("uint8", 2), ("int8", 8)]
    )
    fields, group = np.dtype(word).itemsize * 8 // bits, rng.choice([16, 32, 128])
    size.update(i=rng.choice([1, 1, 2, 3, 7, 12, 40]), j=rng.choice([16, 23, 72, 200]))
    size.update(k=rng.choice([32, 77, 128, 1000, 2304]))
    size.update(w=-(-size[packed] // fields), g=-(-size["k"] // group))
    p.symbolic.update("i" * (rng.random() < 0.25))
    p.param("q", order.replace(packed, "w"), word)
    p.param("scale", order.replace("k", "g"), narrow := rng.choice(["float32", "float32", "float16"]))
    code = at("q", [f"{axis} // {fields}" if axis == packed else axis for axis in order])
    if fields > 1:
        code = f'({code} >> T.Cast("{word}", {packed} % {fields} * {bits})) & T.{word}({2**bits - 1})'
    scale = at("scale", [f"k // {group}" if axis == "k" else axis for axis in order])
    weight = f'T.Cast("float32", (T.Cast("{narrow}", {code}) - T.{narrow}(7)) * {scale})'
    if rng.random() < 0.6:
        p.stage(p.temporary("decoded", order), order, weight)
        weight = at("decoded", order)
    term = f'T.Cast("float32", {p.param("x", "ik", narrow)}) * {weight}'
    return with_epilogue(p, "ij", lambda out: p.stage(out, "ij", term, "k", init=rng.choice("01")))


def thin_product(rng):
    p = new_program(rng)
    batch = rng.choice(["", "", "b"])
    p.axes(batch + "jk", 400_000, (2, 17, 33, 64, 100, 260, 1031))
    p.sizes["i"] = rng.choice([1, 2, 3, 4, 5, 7, 8, 9])
    p.symbolic.update("i" * (rng.random() < 0.25))
    stored = rng.choice([None, None, "float16", "int8"])
    matrix = f'T.Cast("{p.dtype}", {p.param("a", batch + shuffled(rng, "jk"), stored)})'
    row = p.param("x", shuffled(rng, batch + "ik"))
    term, combine = rng.choice(
        [(f"{row} * {matrix}", "{} + {}")] * 4 + [(f"{row} + {matrix}", "T.max({}, {})")]
    )
    spatial = batch + "ij"
    return with_epilogue(p, spatial, lambda out: p.stage(out, spatial, term, "k", combine, rng.choice("01")))
