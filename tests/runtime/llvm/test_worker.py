"""LLVM's own process: it stays out of the user's, and its end never costs a result."""

import pytest

from tvmscript_tx.runtime import llvm
from tvmscript_tx.runtime.llvm import elf
from tvmscript_tx.runtime.targets import target_for

pytestmark = pytest.mark.skipif(not elf.RUNS_HERE, reason="LLVM runs in the user's process here")

PRELUDE = """
        import itertools, os, signal, sys, threading, time, tvmscript_tx as tx
        from tvmscript_tx.runtime import llvm, targets
        from tvmscript_tx.runtime.llvm import worker
        numbers = itertools.count(int.from_bytes(os.urandom(7), "little"))

        def compiles():
            n = next(numbers)
            script = f"@T.prim_func\\ndef f(x: T.int64) -> T.int64:\\n    return x + T.int64({n})"
            return tx.compile(tx.parse(script))(1) == n + 1
"""


def test_compiling_loads_no_llvm_into_the_users_process(python):
    assert python(PRELUDE + '        print(compiles(), "llvmlite.binding" in sys.modules)') == "True False"


def test_a_worker_that_was_killed_or_left_idle_is_replaced(python):
    program = """
        worker.IDLE_SECONDS = 0.2
        print(compiles(), worker._current.process.wait(60), compiles())
        worker._current.process.kill()
        print(compiles(), "llvmlite.binding" in sys.modules)
    """
    assert python(PRELUDE + program) == "True 0 True\nTrue False"


@pytest.mark.parametrize(
    "obstacle",
    [
        "sys.executable = ''",
        "sys.frozen = True",
        "sys.executable = '/no/such/python'",
        "worker._PROGRAM = 'import sys; sys.stderr = None; import no_such_module'",
    ],
)
def test_without_a_worker_this_process_compiles(python, obstacle):
    program = f"""
        {obstacle}
        print(compiles(), "llvmlite.binding" in sys.modules)
    """
    assert python(PRELUDE + program) == "True True"


def test_an_interrupted_job_does_not_answer_the_next(python):
    program = """
        compiles()
        os.kill(worker._current.process.pid, signal.SIGSTOP)
        threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            compiles()
        except KeyboardInterrupt:
            print(compiles())
    """
    assert python(PRELUDE + program) == "True"


def test_the_child_of_a_fork_leaves_its_parents_worker_alone(python):
    program = """
        compiles()
        before = worker._current.process.pid
        if (child := os.fork()) == 0:
            next(numbers)
            sys.exit(0 if compiles() else 1)
        print(os.waitpid(child, 0)[1], compiles(), worker._current.process.pid == before)
    """
    assert python(PRELUDE + program) == "0 True True"


def test_the_worker_ends_with_a_parent_that_dies(python):
    # The worker shares its parent's standard error, so reading that to its end waits for both.
    program = f"""
        import subprocess, sys, textwrap
        code = textwrap.dedent({PRELUDE!r}) + "worker.IDLE_SECONDS = 1000; compiles(); os._exit(9)"
        print(subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=100).returncode)
    """
    assert python(program) == "9"


def test_text_that_llvm_refuses_raises_its_message():
    with pytest.raises(RuntimeError, match="expected"):
        llvm.translate(llvm.Job(["define nonsense"], target_for(None), []))


def test_a_job_that_aborts_llvm_raises_and_spares_the_process():
    aborts = """declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
        define i32 @f() { %x = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()  ret i32 %x }"""
    with pytest.raises(RuntimeError, match="LLVM's process died"):
        llvm.translate(llvm.Job([aborts], target_for(None), ["f"]))
    assert b"ret" in llvm.translate(
        llvm.Job(["define void @f() { ret void }"], target_for(None), ["f"], form="asm")
    )


def test_a_job_is_not_written_to_a_file_that_took_the_workers_descriptor(python):
    program = """
        import tempfile
        compiles()
        os.closerange(3, 100)
        files = [tempfile.TemporaryFile() for _ in range(8)]
        print(compiles(), sum(os.fstat(file.fileno()).st_size for file in files))
    """
    assert python(PRELUDE + program) == "True 0"


def test_a_worker_that_ends_while_a_job_is_sent_raises_no_sigpipe(python):
    program = """
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        target = targets.target_for(None)
        compiles()
        os.kill(worker._current.process.pid, signal.SIGSTOP)
        threading.Timer(0.2, worker._current.process.kill).start()
        print(llvm.translate(llvm.Job([";" * 3_000_000], target, []))[1:4] == b"ELF")
    """
    assert python(PRELUDE + program) == "True"


def test_the_worker_takes_its_parents_packages_and_waits_without_a_timeout(python, tmp_path):
    (tmp_path / "llvmlite.py").touch()
    program = f"""
        import socket
        socket.setdefaulttimeout(0.001)
        os.environ["PYTHONPATH"] = {str(tmp_path)!r}
        print(compiles(), "llvmlite.binding" in sys.modules)
    """
    assert python(PRELUDE + program) == "True False"


def test_a_script_compiles_in_a_working_folder_that_was_deleted(python, tmp_path):
    program = f"""
        import libcst.native  # Python 3.13.0 cannot load this without a working folder.
        os.chdir({str(tmp_path)!r})
        os.mkdir("gone"), os.chdir("gone"), os.rmdir("../gone")
        print(compiles(), "llvmlite.binding" in sys.modules)
    """
    assert python(PRELUDE + program) == "True False"


def test_neither_process_grows_with_each_compilation(python):
    program = """
        def megabytes():
            processes = (os.getpid(), worker._current.process.pid)
            pages = (int(open(f"/proc/{process}/statm").read().split()[1]) for process in processes)
            return sum(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20

        assert all(compiles() for _ in range(5))
        before = megabytes()
        assert all(compiles() for _ in range(80))
        print(megabytes() - before)
    """
    assert float(python(PRELUDE + program)) < 2.5


def test_jobs_that_are_done_together_answer_in_order_and_pass_on_a_failure():
    def job(name):
        return llvm.Job([f"define void @{name}() {{ ret void }}"], target_for(None), [name], form="asm")

    names = ["first", "second", "third"]
    answers = llvm.translate_all(list(map(job, names)))
    assert [[name for name in names if name.encode() in answer] for answer in answers] == [[n] for n in names]
    for jobs in [job("f"), job("not a name")], [job("not a name"), job("f")]:
        with pytest.raises(RuntimeError, match="expected"):
            llvm.translate_all(jobs)
