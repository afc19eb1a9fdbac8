"""However the server is told to end, it does, quietly and with the status that the protocol asks for."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

SHUTDOWN, EXIT = {"id": 2, "method": "shutdown"}, {"method": "exit"}


class Server:
    """An initialised server whose input stays open."""

    def __init__(self, folder, **parameters):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([sys.executable, "-m", "tvmscript_tx", "lsp"], cwd=folder, **pipes)
        self.send({"id": 1, "method": "initialize", "params": {"capabilities": {}, **parameters}})
        assert self.process.stdout.readline().startswith(b"Content-Length")

    def send(self, *messages):
        for message in messages:
            body = json.dumps({"jsonrpc": "2.0", **message}).encode()
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def outcome(self):
        with self.process:
            try:
                return self.process.wait(60), self.process.stderr.read()
            finally:
                self.process.kill()


def cut_a_message_short(server):
    server.process.stdin.write(b'Content-Length: 99\r\n\r\n{"jsonrpc"')
    server.process.stdin.close()


def stop_reading(server):
    server.process.stdout.close()
    position = {"textDocument": {"uri": "file:///k.py"}, "position": {"line": 0, "character": 0}}
    server.send({"id": 3, "method": "textDocument/hover", "params": position})


ENDINGS = {
    "shutdown and exit": (lambda server: server.send(SHUTDOWN, EXIT), 0),
    "exit alone": (lambda server: server.send(EXIT), 1),
    "shutdown and closed input": (lambda server: (server.send(SHUTDOWN), server.process.stdin.close()), 0),
    "input closed within a message": (cut_a_message_short, 1),
    "closed output": (stop_reading, 1),
    "SIGINT": (lambda server: server.process.send_signal(signal.SIGINT), 130),
}


@pytest.mark.parametrize(("end", "status"), ENDINGS.values(), ids=ENDINGS)
def test_the_server_ends_when_it_is_told_to(end, status, tmp_path):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    server = Server(tmp_path)
    signal.signal(signal.SIGINT, previous)
    end(server)
    assert server.outcome() == (status, b"")


def test_the_server_ends_with_the_editors_process(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as editor:
        server = Server(tmp_path, processId=editor.pid)
        time.sleep(0.7)
        assert server.process.poll() is None
    assert server.outcome() == (1, b"")


def test_a_terminated_server_leaves_no_script_running(tmp_path):
    os.mkfifo(alive := tmp_path / "alive")
    text = (
        "import time\nfrom tvm.script import tirx as T\n"
        f"pipe = open({str(alive)!r}, 'w')\ntime.sleep(600)\n"
        "@T.prim_func\ndef f():\n    T.evaluate(0)\n"
    )
    (path := tmp_path / "k.py").write_text(text)
    server = Server(tmp_path, initializationOptions={"trusted": True, "timeLimit": 600})
    document = {"uri": path.as_uri(), "languageId": "python", "version": 1, "text": text}
    server.send(
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {"method": "textDocument/didSave", "params": {"textDocument": {"uri": path.as_uri()}}},
    )
    with open(alive) as pipe:
        server.process.terminate()
        assert server.outcome() == (143, b"")
        assert pipe.read() == ""  # It ends when the script's process does.
