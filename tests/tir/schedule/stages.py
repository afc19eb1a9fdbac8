"""Writes small functions of blocks, schedules them, and interprets them."""

import random
import textwrap

import tvmscript_tx as tx
from tests.fuzzing.interpreter import Memory, interpret
from tvmscript_tx.analysis.verify import verify
from tvmscript_tx.tir.schedule import Schedule

HEAD = """\
@T.prim_func(s_tir=True)
def main(A: T.Buffer((8, 6), "int32"), C: T.Buffer((8, 6), "int32")):
"""


def function(*parts):
    return tx.parse(HEAD + indent("".join(parts)))


def indent(text):
    return textwrap.indent(text, "    ")


def alloc(name="B", shape=(8, 6), dtype="int32", scope="global"):
    return f'{name} = T.sblock_alloc_buffer({shape}, "{dtype}", scope="{scope}")\n'


def loop(head, *body):
    return f"for {head}:\n" + indent("".join(body))


def stage(name, body, loops="i, j in T.grid(8, 6)", vi="S(8, i)", vj="S(6, j)", **others):
    axes = "".join(f"{var} = T.axis.{axis}\n" for var, axis in {"vi": vi, "vj": vj, **others}.items() if axis)
    block = f'with T.sblock("{name}"):\n' + indent(f"{axes}{body}\n")
    return loop(loops, block) if loops else block


def total(target, term, start=0):
    return f"with T.init():\n    {target} = {start}\n{target} = {target} + {term}"


def scheduled(parts, steps):
    """The steps see each block's loops by its name: `c[0]` is the outermost loop of the block "c"."""
    sch = Schedule(function(*parts))
    blocks = sch.get_child_blocks(sch.get_sblock("root"))
    exec(steps, {"sch": sch, **{sch.get(each).name: sch.get_loops(each) for each in blocks}})
    return sch


def results(kernel):
    verify(kernel)
    choices = random.Random(1)
    memories = [Memory([8, 6], choices.choices(range(-9, 10), k=48)) for _ in range(2)]
    interpret(kernel, memories)
    return [each.values for each in memories]
