"""Runs numbered cases in forked processes, so that a crash or a hang costs one case."""

import argparse
import gc
import json
import os
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter

import tvmscript_tx as tx

_BATCH = 50
_CPU_SECONDS, _MEMORY = 30, 4 << 30
_WAITING_SECONDS = (
    900  # For a deadlock. It is long, as a run at low priority may get little of a busy machine.
)


class Fault(Exception):
    """The product did something that it never should. `kind` is the same for each instance of one fault."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}\n{detail}")
        self.kind, self.detail = kind, detail


def crash(error, text):
    """The fault of an exception that no script should cause."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    kind = f"{type(error).__name__} in {os.path.basename(place.filename)}:{place.name}"
    return Fault(kind, f"{''.join(traceback.format_exception(error, limit=-4))}\n{text}")


def _serve(case, seeds, pipe):
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        signal.alarm(_WAITING_SECONDS)
        counts, fault = Counter(), None
        try:
            case(seed, counts)
        except Fault as found:
            fault = str(found)
        except Exception:
            fault = f"the fuzzer itself failed\n{traceback.format_exc()}"
        print(json.dumps([counts, fault]), file=pipe, flush=True)
        gc.collect(0)


def run(case, seeds):
    """Yield each seed with what `case(seed, counts)` counted, and the text of its fault or None."""
    while seeds:
        read, write = os.pipe()
        if (child := os.fork()) == 0:
            try:
                _serve(case, seeds[:_BATCH], os.fdopen(write, "w"))
            finally:
                os._exit(0)
        os.close(write)
        done = 0
        try:
            with os.fdopen(read) as pipe:
                for done, line in enumerate(pipe, 1):
                    yield seeds[done - 1], *json.loads(line)
        except BaseException:  # The caller has seen enough.
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if done < len(seeds[:_BATCH]):
            cause = signal.Signals(-status).name if status < 0 else f"status {status}"
            yield (
                seeds[done],
                {},
                "it hangs" if cause in ("SIGPROF", "SIGALRM") else f"the process dies: {cause}",
            )
            done += 1
        seeds = seeds[done:]


def main(case, description, kinds=()):
    """The command line of a fuzzer, whose seeds are of `kinds` by turns. It exits with 1 after a fault."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=100, help="how many to run")
    if kinds:
        parser.add_argument(
            "--only", nargs="+", choices=sorted(set(kinds)), help="skip the seeds of other kinds"
        )
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    if kinds and options.only:
        seeds = [seed for seed in seeds if kinds[seed % len(kinds)] in options.only]
    print(f"--- testing {os.path.dirname(tx.__file__)}", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TVMSCRIPT_TX_CACHE"] = cache
        warm_up()
        sys.exit(1 if _report(run(case, seeds))["faults"] else 0)


def _report(outcomes):
    """Print each fault, and the counts so far: at intervals, and at the end even if that is an interrupt."""
    total, line = Counter(), None
    try:
        for seed, counts, fault in outcomes:
            total.update(counts, seeds=1, faults=int(fault is not None))
            line = f"--- to seed {seed}: {json.dumps(total, sort_keys=True)}"
            if fault is not None:
                print(f"=== seed {seed}: {fault}", flush=True)
            if total["seeds"] % _BATCH == 0:
                print(line, flush=True)
    finally:
        if total["seeds"] % _BATCH:
            print(line, flush=True)
    return total


def warm_up():
    """Import the compiler once, and keep the collector off it."""
    module = tx.parse(
        '@I.ir_module\nclass M:\n @R.function\n def main(x: R.Tensor(("n",), "int32")): return x + x'
    )
    module.script()
    tx.compile(module)
    gc.freeze()
    gc.disable()
