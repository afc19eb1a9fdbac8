import tvmscript_tx as tx
from tvmscript_tx.ir import Add, IntImm, PrimType, Var
from tvmscript_tx.ir.fingerprint import fingerprint

SCRIPT = """
@T.prim_func
def f(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    T.func_attr({"key": 1})
    for i in range(4):
        A[i] = B[i] + 0.0 * A[0]
"""


def test_whatever_reaches_compiled_code_changes_it():
    edits = [("", ""), ("B[i]", "A[i]"), ("+", "-"), ("0.0", "2.0"), ("A", "C"), ("def f", "def g")]
    edits += [("    for", "\n    for"), (": 1}", ": True}"), (": 1}", ": 1.0}"), (": 1}", ': "1"}')]
    edits += [(": 1}", ": [1]}"), (": 1}", ": 0.0}"), (": 1}", ": -0.0}"), ("key", "other")]
    digests = [fingerprint(tx.parse(SCRIPT.replace(*edit))) for edit in edits]
    assert len(set(digests)) == len(edits) and digests[0] == fingerprint(tx.parse(SCRIPT))


def test_variables_count_by_identity_and_all_else_by_value():
    x, twin = Var("x", PrimType("int32")), Var("x", PrimType("int32"))
    assert fingerprint(Add(x, x)) == fingerprint(Add(twin, twin)) != fingerprint(Add(x, twin))
    shared = Add(x, IntImm("int32", 1))
    assert fingerprint(Add(shared, shared)) == fingerprint(Add(shared, Add(x, IntImm("int32", 1))))
