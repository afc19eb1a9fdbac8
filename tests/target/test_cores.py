"""A container's CPU quota, as Python and as native code read it."""

import ctypes
import sys

import pytest

from tvmscript_tx.backend.support import SERVICES, services
from tvmscript_tx.runtime import llvm
from tvmscript_tx.target.host import cpu_quota
from tvmscript_tx.target.record import named_target, target_for


@pytest.fixture(scope="module")
def native():
    target, names = target_for(None), ["cgroup.quota"]
    return llvm.Linked([llvm.translate(llvm.Job(services(target), target, names, level=0))], {}, names)


def version_1(group, quota):
    return {f"cpu/{group}/cpu.cfs_quota_us": quota, f"cpu/{group}/cpu.cfs_period_us": 100_000}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b:c", {"a/cpu.max": "300000 100000", "a/b:c/cpu.max": "max 100000"}, 3),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "1000 100000"}, 1),
        ("3:cpuset:/b\n2:cpuacct,cpu:/a\n0::/", version_1("a", 400_000) | version_1("b", 100_000), 4),
        ("1:cpu:/seen/only/by/the/host", version_1(".", 200_000), 2),
        ("1:cpu:/", version_1(".", -1), None),
        ("nonsense", {}, None),
        (None, {}, None),
    ],
)
def test_the_least_quota_above_the_process_is_rounded_up(native, tmp_path, membership, files, cores):
    for name, text in (files | ({"groups": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    quota = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_char_p)(
        native.addresses["cgroup.quota"]
    )
    assert quota(bytes(tmp_path / "groups"), bytes(tmp_path)) == (cores or 2**31)
    assert cpu_quota(tmp_path / "groups", tmp_path) == cores


@pytest.mark.parametrize(
    ("cpu", "triple"),
    [
        ("aarch64", "any-unknown-linux-gnu"),
        ("apple-m1", "any-apple-darwin"),
        ("x86-64", "any-pc-windows-msvc"),
    ],
)
def test_the_services_are_whole_for_other_systems(cpu, triple):
    target = named_target(cpu, triple)
    text = llvm.translate(llvm.Job(services(target), target, SERVICES, level=0, form="llvm")).decode()
    declared = [line for line in text.splitlines() if line.startswith("declare") and "@llvm." not in line]
    assert all(f"@{name}(" in text for name in SERVICES)
    assert not [line for line in declared if "." in line.partition("(")[0]]
