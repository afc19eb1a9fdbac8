#!/usr/bin/env python3
"""Time how long the language server takes to answer an edit, from the keystroke to its diagnostics.

    python editor.py --peers PYTHON

PYTHON is an interpreter with apache-tvm. Each edit misspells a name in one function, or puts it right
again. The exit status is 1 unless an edit to a 300-line script takes under a tenth of the time that TVM
takes to import it, and an edit to the 5,000-line one under three times what that function takes alone.
"""

from __future__ import annotations

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LARGE = Path(__file__).parent / "programs" / "large_legalized.py"
RIGHT, WRONG = "T.grid(", "T.gird("


class Server:
    """The least of a client: enough to open a file, change it and read the diagnostics."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._requests, self._answers = process.stdin, process.stdout
        self.send("initialize", {"capabilities": {}}, id=1)
        self._receive()
        self.send("initialized", {})

    def send(self, method: str, params: object, **more: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self._requests.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._requests.flush()

    def _receive(self) -> dict[str, object]:
        header = b"".join(iter(lambda: self._answers.readline().strip(), b""))
        length = re.search(rb"Content-Length: (\d+)", header)
        assert length, "the server has ended"
        return dict(json.loads(self._answers.read(int(length[1]))))

    def findings(self) -> int:
        while True:
            match self._receive():
                case {"params": {"diagnostics": list(diagnostics)}}:
                    return len(diagnostics)

    def seconds_for_an_edit(self, path: Path, function: str, edits: int) -> float:
        """The median."""
        text, uri = path.read_text(), path.as_uri()
        versions = [text, text.replace(function, function.replace(RIGHT, WRONG, 1))]
        item = {"uri": uri, "languageId": "python", "version": 0, "text": text}
        self.send("textDocument/didOpen", {"textDocument": item})
        assert self.findings() == 0
        times = []
        for version in range(1, edits + 1):
            document, change = {"uri": uri, "version": version}, {"text": versions[version % 2]}
            start = time.perf_counter()
            self.send("textDocument/didChange", {"textDocument": document, "contentChanges": [change]})
            assert self.findings() == version % 2
            times.append(time.perf_counter() - start)
        return statistics.median(times)


def import_seconds(python: str, path: Path) -> float:
    start = time.perf_counter()
    subprocess.run([python, path], check=True)
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", required=True, metavar="PYTHON")
    parser.add_argument("--edits", type=int, default=20)
    args = parser.parse_args()

    header, *functions = re.split(r"(?m)^(?=    @)", LARGE.read_text())
    count = next(n for n in range(len(functions)) if "".join([header, *functions[:n]]).count("\n") >= 300)
    edited = max(functions[:count], key=len)
    texts = {"alone": [edited], "small": functions[:count], "large": functions}
    command = [sys.executable, "-m", "tvmscript_tx", "lsp"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        server, seconds = Server(process), {}
        for name, parts in texts.items():
            path = Path(folder, f"{name}.py")
            path.write_text("".join([header, *parts]))
            seconds[name] = server.seconds_for_an_edit(path, edited, args.edits)
            print(
                f"{len(path.read_text().splitlines()):>5} lines: an edit takes {seconds[name] * 1e3:.1f} ms"
            )
        tvm = min(import_seconds(args.peers, Path(folder, "small.py")) for _ in range(2))
    sooner, growth = tvm / seconds["small"], seconds["large"] / seconds["alone"]
    print(f"TVM imports the 300-line script in {tvm:.2f} s: {sooner:.0f}x an edit (least 10x)")
    print(f"in the large file an edit costs {growth:.1f}x the function alone (most 3x)")
    return int(sooner < 10 or growth > 3)


if __name__ == "__main__":
    sys.exit(main())
