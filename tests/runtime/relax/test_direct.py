"""A function that is one native call: its results' memory, and sizes that change on every call."""

import numpy as np
import pytest

import tvmscript_tx as tx


@pytest.fixture(scope="module")
def append():
    return tx.compile(
        tx.parse("""
@R.function
def main(past: R.Tensor(("n",), "int32"), new: R.Tensor(("m",), "int32")):
    both = R.concat((past, new))
    return (both, (new, both, new))
""")
    )["main"]


def test_memory_is_reused_only_once_nothing_refers_to_it(append):
    past, kept, addresses = np.zeros(1000, "int32"), [], set()
    for step in range(30):
        past = append(past, np.int32([step]))[0]
        addresses.add(past.ctypes.data)
        if step % 10 == 0:
            kept.append(np.from_dlpack(past[-1:]) if step else memoryview(past[-1:]))
    assert past[1000:].tolist() == list(range(30))
    assert [each.tolist() for each in kept] == [[0], [10], [20]]
    assert len(addresses) < 10 and not any(address % 64 for address in addresses)


def test_every_result_is_an_array_of_its_own(append):
    new = np.int32([7])
    both, others = append(np.int32([1, 2]), new)
    arrays = [new, both, *others]
    assert [each.tolist() for each in arrays] == [[7], [1, 2, 7], [7], [1, 2, 7], [7]]
    assert not any(np.shares_memory(a, b) for at, a in enumerate(arrays) for b in arrays[:at])
