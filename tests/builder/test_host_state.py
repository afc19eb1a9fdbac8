"""Python state and Python variables, where a script's loop or branch would change them."""

from textwrap import indent

import pytest

import tvmscript_tx as tx

HEADER = """\
import array, collections, contextvars, functools, hashlib, io, itertools, logging, os, pathlib
import queue, random, re, threading, types
import numpy as np
from tvm.script import {} as T
"""
COUNTER = "class C:\n    {}\n    def step(self):\n        {} += 1\n        return 1\nc = C()\n"


def script(setup, body, generation="tirx"):
    header = '@T.prim_func\ndef f(A: T.Buffer((4,), "int32")):\n'
    return f"{HEADER.format(generation)}{setup}\n{header}{indent(body, '    ')}\n"


def codes(text):
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(text)
    return [each.code for each in caught.value.diagnostics]


@pytest.mark.parametrize(
    ("setup", "change"),
    [
        ("a = np.zeros(3)", "a[1] += 1"),
        ("a = np.zeros((3, 3))[:, ::2]", "a.fill(2)"),
        ("a = array.array('i', [0])", "a[0] = 1"),
        ("it = iter([1, 1])", "A[i] = next(it)"),
        ("it = zip(range(9), 'ab')", "A[i] = next(it)[0]"),
        ("it = itertools.count()", "A[i] = next(it)"),
        ("it = itertools.cycle([1, 2]); [next(it) for _ in range(3)]", "A[i] = next(it)"),
        ("it = (n for n in [1, 1, 2]); next(it)", "A[i] = next(it)"),
        ("step = itertools.count().__next__", "A[i] = step()"),
        ("it = np.arange(4).flat", "A[i] = int(next(it))"),
        ("it = np.nditer(np.arange(4))", "A[i] = int(next(it))"),
        ("import re; it = re.finditer('.', '1234')", "A[i] = int(next(it)[0])"),
        ("text = io.StringIO('12')", "A[i] = int(text.read(1))"),
        ("data = io.BytesIO()", "A[i] = data.write(b'a') + data.tell()"),
        ("jobs = queue.SimpleQueue()", "jobs.put(1)"),
        ("own = threading.local(); own.n = 0", "own.n += 1"),
        ("depth = contextvars.ContextVar('depth')", "_ = T.meta_var(depth.set(1))"),
        ("digest = hashlib.sha256()", "digest.update(b'a')"),
        ("os.environ['COUNTED'] = '1'", "A[i] = int(os.environ.pop('COUNTED'))"),
        ("seen = set()", "seen.add(1)"),
        ("counts = collections.Counter()", "counts['a'] += 1"),
        ("lists = collections.defaultdict(list)", "A[i] = len(lists[1])"),
        ("queue = collections.deque([1, 2])", "queue.rotate()"),
        ("nested = ({'a': [[0]]},)", "nested[0]['a'][0].append(1)"),
        ("", "A[i] = random.randrange(9)"),
        ("", "A[i] = int(np.random.rand() * 9)"),
        ("rng = np.random.default_rng(0)", "A[i] = int(rng.integers(9))"),
        ("n = 0\ndef step():\n    global n\n    n += 1\n    return n", "A[i] = step()"),
        ("def step(log=[]):\n    log.append(0)\n    return len(log)", "A[i] = step()"),
        ("def step():\n    step.n += 1\n    return 1\nstep.n = 0", "A[i] = step()"),
        (
            "def make(n):\n    def step():\n        nonlocal n\n        n += 1\n    return step\ng = make(0)",
            "g()",
        ),
        (COUNTER.format("n = 0", "self.n"), "A[i] = c.step()"),
        (COUNTER.format("n = 0", "type(self).n"), "A[i] = c.step()"),
        (COUNTER.format("__slots__ = ('n',)", "self.n") + "c.n = 0", "A[i] = c.step()"),
        ("log = []\n@T.inline\ndef note():\n    log.append(0)", "note()"),
        ("log = []\nnote = functools.partial(log.append, 0)", "note()"),
    ],
)
def test_state_cannot_change_in_a_loop(setup, change):
    assert codes(script(setup, f"for i in range(4):\n    {change}")) == ["host-mutation"]


@pytest.mark.parametrize(
    "body",
    [
        "if A[0] > 0:\n    A[1] = next(it)",
        "if A[0] > 0:\n    A[1] = 0\nelse:\n    A[1] = next(it)",
        "if A[0] > 0:\n    A[1] = 0\nelif A[1] > next(it):\n    A[1] = 1",
        "while A[0] > next(it):\n    A[0] = 0",
        "A[1] = next(it) if A[0] > 0 else 0",
        "A[1] = A[0] > 0 and A[1] > next(it)",
        "A[1] = 0 < A[1] < next(it)",
        "for i in range(2):\n    own = iter([1, 2])\n    for j in range(2):\n        A[j] = next(own)",
    ],
)
def test_nor_anywhere_else_that_may_not_run_exactly_once(body):
    assert codes(script("it = iter([1, 2])", body)) == ["host-mutation"]


@pytest.mark.filterwarnings("error")
def test_reading_caching_logging_and_the_bodys_own_state_are_allowed():
    setup = """
log, table, path, it = logging.getLogger("script"), np.arange(4), pathlib.Path("a"), itertools.count()
rng, letters, ones = np.random.default_rng(0), iter({"a": 1}.items()), (1 for _ in "a")
@functools.cache
def square(n):
    log.debug("once")
    return n * n
class Config:
    @functools.cached_property
    def size(self):
        return 2
config = Config()
"""
    body = """\
A[0] = next(it) + len([rng, letters, ones, random.random, np.random.rand])
for i in range(4):
    own, state = list((1,)), types.SimpleNamespace(n=0)
    own[0] = 2
    own.append(square(2))
    state.n += len(str(path)) + len(re.findall("a", "a"))
    print("building")
    log.info("building")
    A[i] = sum(own) + state.n + config.size + int(table[3])"""
    assert "A[i] = 13" in tx.parse(script(setup, body)).script()


@pytest.mark.parametrize("generation", ["tir", "tirx"])
@pytest.mark.parametrize(
    "body",
    [
        "if A[1] > 0:\n    scale = 2\nA[0] = scale",
        "for i in range(4):\n    scale = scale * 2\n    A[i] = scale",
        'with T.sblock("b"):\n    scale = 2\nA[0] = scale',
        "x = [1]\n@T.inline\ndef put():\n    A[0] = x[0]\nif A[1] > 0:\n    x = [2]\n    put()",
        "x = T.meta_var(1)\n@T.inline\ndef bump():\n    nonlocal x\n    x = 2\nbump()\nA[0] = x",
        "x = T.meta_var(1)\n@T.inline\ndef bump():\n    x = x + 1\nbump()\nA[0] = x",
        "i = 0\nfor i in range(4):\n    A[i] = 1\nA[0] = i",
        "@T.inline\ndef bump():\n    scale += 1\nbump()\nA[0] = scale",
        "x: T.int32 = 0\nfor i in range(4):\n    x: T.int32 = x + A[i]\nA[0] = x",
    ],
)
def test_a_lost_assignment_is_an_error(body, generation):
    assert codes(script("scale = 1", body, generation)) == ["lost-assignment"]


@pytest.mark.parametrize("generation", ["tir", "tirx"])
def test_a_global_that_is_not_read_again_may_be_hidden(generation):
    body = "A[0] = scale\nfor i in range(4):\n    scale = A[i] + 1\n    A[i] = scale"
    assert "scale" in tx.parse(script("scale = 1", body, generation)).script()


@pytest.mark.parametrize("generation", ["tir", "tirx"])
def test_a_loop_cannot_hide_a_parameter_that_is_read_again(generation):
    text = script("", "for n in range(4):\n    A[n] = 1\nA[0] = LAST", generation)
    text = text.replace('"int32")):', '"int32"), n: T.int32):')
    assert len(tx.parse(text.replace("LAST", "0")).params) == 2
    assert codes(text.replace("LAST", "n")) == ["lost-assignment"]


def test_a_helper_cannot_decide_whether_a_size_is_one():
    text = script("def pick(n):\n    return 1 if n == NUMBER else 2", "A[0] = pick(A.shape[0])")
    text = text.replace("(4,)", '("n",)')
    assert "A[0] = 2" in tx.parse(text.replace("NUMBER", "-1")).script()
    assert codes(text.replace("NUMBER", "1")) == ["not-constant"]
