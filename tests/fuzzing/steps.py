"""Random arguments for each primitive: of the right types, and legal often enough to build long schedules."""

from functools import cache

import tvmscript_tx as tx
from tvmscript_tx import ir
from tvmscript_tx.tir.schedule import TensorIntrin
from tvmscript_tx.tir.schedule.cursor import BlockCursor, LoopCursor, cursors_in

WEIGHTS = {}
SCOPES = ("global", "global", "local", "shared")


_INTRINSIC = """
@T.prim_func(s_tir=True)
def f(a: T.handle, b: T.handle, c: T.handle):
    s, t, u = T.int32(), T.int32(), T.int32()
    A = T.match_buffer(a, [{n}], "{dtype}", strides=[s], offset_factor=1)
    B = T.match_buffer(b, [{n}], "{dtype}", strides=[t], offset_factor=1)
    C = T.match_buffer(c, [{n}], "{dtype}", strides=[u], offset_factor=1)
    with T.sblock("root"):
        T.reads(A[0:{n}], B[0:{n}])
        T.writes(C[0:{n}])
        for i in range({n}):
            with T.sblock("step"):
                v = T.axis.spatial({n}, {index})
                C[v] = A[v] {symbol} B[v]
"""


@cache
def _register_intrinsic(n, dtype, symbol):
    """An operation on two vectors. Its implementation goes backwards, which shows if they overlap."""
    texts = (_INTRINSIC.format(n=n, dtype=dtype, symbol=symbol, index=each) for each in ("i", f"{n - 1} - i"))
    TensorIntrin.register(name := f"fuzzing {dtype} {symbol} {n}", *map(tx.parse, texts), override=True)
    return name


def step(weight):
    def register(method):
        WEIGHTS[method.__name__] = weight
        return method

    return register


class Steps:
    """Each method gives its primitive's arguments, with cursors for handles, or raises `IndexError`."""

    def __init__(self, function, choices):
        self.function, self.choices, self.pick = function, choices, choices.choice
        cursors = list(cursors_in(function))
        self.loops = [each for each in cursors if isinstance(each, LoopCursor) and each.parent]
        self.blocks = [each for each in cursors if isinstance(each, BlockCursor) and each.parent]

    def flag(self):
        return self.choices.random() < 0.7

    def position(self, items):
        return self.pick(range(len(items)))

    def reduction(self):
        return self.pick([each for each in self.blocks if each.stmt.init is not None] or self.blocks)

    def loop_near(self, block, after):
        """Mostly a loop around a block that comes after `block`, or before it."""
        at = self.blocks.index(block)
        others = self.blocks[at + 1 :] if after else self.blocks[:at]
        return self.pick(self.pick(others).loops if self.choices.random() < 0.9 else self.loops)

    def index_map(self, rank):
        order, axis = self.choices.sample(range(rank), rank), self.pick(range(rank))
        size = self.pick([2, 2, 3, 4])
        form = self.pick(
            [
                lambda i: [i[each] for each in order],
                lambda i: [*i[:axis], i[axis] // size, *i[axis + 1 :], i[axis] % size],
                lambda i: [*i[:axis], i[axis] + 1, *i[axis + 1 :]],
                lambda i: [i[0] * size + i[-1], *i[1:-1]],
                lambda i: [*i[:axis], i[axis] // size, *i[axis + 1 :]],
            ]
        )
        return lambda *indices: form(indices)

    @step(8)
    def split(self):
        factors = [None, *self.choices.choices([1, 2, 2, 2, 3, 4], k=self.pick([1, 1, 1, 2]))]
        self.choices.shuffle(factors)
        return self.pick(self.loops), factors if self.choices.random() < 0.9 else [2, 3], self.flag()

    @step(4)
    def fuse(self):
        loop = self.pick(self.loops)
        return [*loop.loops, loop][-self.pick([2, 2, 3]) :]

    @step(8)
    def reorder(self):
        loops = self.pick([each.loops for each in self.blocks if len(each.loops) > 1] or [self.loops])
        return self.choices.sample(loops, self.pick(range(2, len(loops) + 1)))

    @step(0.5)
    def reorder_block_iter_var(self):
        count = len((block := self.pick(self.blocks)).stmt.axes)
        return block, self.choices.sample(range(count), count)

    @step(0.5)
    def add_unit_loop(self):
        return [self.pick(self.loops + self.blocks)]

    @step(1)
    def loop_partition(self):
        return self.pick(self.loops), self.pick([[1], [2], [None, 1], [1, 2]])

    @step(3)
    def merge(self):
        first = self.pick(self.loops)
        others = (each for each in self.loops if len(each.loops) == len(first.loops) and each is not first)
        return first, self.pick(list(others))

    @step(2)
    def parallel(self):
        return [self.pick(self.loops)]

    @step(2)
    def vectorize(self):
        return [self.pick(self.loops)]

    @step(0.5)
    def unroll(self):
        return [self.pick(self.loops)]

    @step(2)
    def bind(self):
        return self.pick(self.loops), self.pick(
            ["blockIdx.x", "threadIdx.x", "threadIdx.x", "threadIdx.y", "vthread.x"]
        )

    @step(0.3)
    def annotate(self):
        return self.pick(self.loops + self.blocks), "remark", 1

    @step(0.3)
    def unannotate(self):
        return self.pick([each for each in self.loops + self.blocks if each.stmt.annotations]), "remark"

    @step(3)
    def cache_read(self):
        return (block := self.pick(self.blocks)), self.position(block.stmt.reads), self.pick(SCOPES)

    @step(3)
    def cache_write(self):
        return (block := self.pick(self.blocks)), self.position(block.stmt.writes), self.pick(SCOPES)

    @step(1)
    def cache_inplace(self):
        return self.cache_read()

    @step(0.5)
    def cache_index(self):
        return self.pick(self.blocks), "global", self.pick([0, 1])

    @step(1)
    def reindex_cache_read(self):
        block, position, scope = self.cache_read()
        return block, position, scope, self.index_map(len(block.stmt.axes))

    @step(1)
    def reindex_cache_write(self):
        block, position, scope = self.cache_write()
        return block, position, scope, self.index_map(len(block.stmt.axes))

    @step(1.5)
    def reindex(self):
        block, side = self.pick(self.blocks), self.pick(["read", "write"])
        return block, (side, self.position(getattr(block.stmt, f"{side}s")))

    @step(0.5)
    def read_at(self):
        block, position, scope = self.cache_read()
        return self.pick(block.loops), block, position, scope

    @step(0.5)
    def write_at(self):
        block, position, scope = self.cache_write()
        return self.pick(block.loops), block, position, scope

    @step(8)
    def compute_at(self):
        return (block := self.pick(self.blocks[:-1])), self.loop_near(block, after=True), self.flag()

    @step(6)
    def reverse_compute_at(self):
        return (block := self.pick(self.blocks[1:])), self.loop_near(block, after=False), self.flag()

    @step(2)
    def compute_inline(self):
        return [self.pick(self.blocks[:-1])]

    @step(2)
    def reverse_compute_inline(self):
        return [self.pick(self.blocks[1:])]

    @step(1)
    def fuse_reduction_epilogue(self):
        block = self.reduction()
        return block, self.blocks[self.blocks.index(block) + 1]

    @step(3)
    def decompose_reduction(self):
        return (block := self.reduction()), self.pick(block.loops)

    @step(3)
    def rfactor(self):
        return self.pick(self.reduction().loops[-3:]), self.pick([0, 0, -1, 1])

    @step(2)
    def blockize(self):
        return self.pick(self.loops), self.flag()

    @step(2)
    def tensorize(self):
        values = {each: getattr(each.stmt.body, "value", None) for each in self.blocks}
        block = self.pick([each for each in values if type(values[each]) in (ir.Add, ir.Sub, ir.Mul)])
        loop, value = block.loops[-1], values[block]
        return loop, _register_intrinsic(getattr(loop.stmt.stop, "value", 2), str(value.dtype), value.SYMBOL)

    @step(0.5)
    def set_scope(self):
        return self.cache_write()

    @step(0.5)
    def storage_align(self):
        block = self.pick(self.blocks)
        return block, 0, self.position(block.stmt.writes[0].region), 4, 1

    @step(3)
    def transform_layout(self):
        """Of temporaries only: a parameter's layout is the caller's too."""
        block, side = self.pick(self.blocks), self.pick(["read", "write"])
        allocated = {buffer for each in ir.find(self.function, ir.Block) for buffer in each.alloc_buffers}
        regions = getattr(block.stmt, f"{side}s")
        position = self.pick([at for at, each in enumerate(regions) if each.buffer in allocated])
        index_map = self.index_map(len(regions[position].region))
        return block, (side, position), index_map, self.pick([None, 0, 7])

    @step(2)
    def transform_block_layout(self):
        return (block := self.pick(self.blocks)), self.index_map(len(block.stmt.axes))

    @step(1.5)
    def pad_einsum(self):
        return (block := self.reduction()), self.choices.choices([1, 2, 4], k=len(block.stmt.axes))

    @step(1.5)
    def decompose_padding(self):
        block = self.pick([each for each in self.blocks if any(ir.find(each.stmt, ir.Choice))])
        return block, self.pick(block.loops)

    @step(1.5)
    def rolling_buffer(self):
        return self.pick(self.blocks[:-1]), 0
