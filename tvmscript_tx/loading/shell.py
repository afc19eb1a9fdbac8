"""What `get_ipython()` gives a loaded notebook. It runs no command, and takes away what one could change."""

from __future__ import annotations

import os
import re
from pathlib import Path
from types import ModuleType

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.loading.effects import Effects
from tvmscript_tx.loading.imports import Project
from tvmscript_tx.loading.modules import ScriptModule, builtins_of
from tvmscript_tx.loading.placeholders import NEEDS_TVM, Placeholder, use
from tvmscript_tx.loading.project.notebooks import to_python
from tvmscript_tx.loading.skipping import unbind_affected

# Magics that only show something or set up IPython itself.
_HARMLESS = re.compile(
    r"aimport|alias|autoawait|autoreload|autosave|clear|colors|conda|config|dirs|gui|hist(ory)?|html|HTML|"
    r"javascript|js|latex|(re|un)?load_ext|lsmagic|magic|mamba|markdown|matplotlib|pdb|pdef|pdoc|pfile|"
    r"pinfo2?|pip|pprint|precision|psearch|psource|pycat|quickref|svg|tb|tensorboard|uv|watermark|whos?|xmode"
)
_COMMANDS = re.compile(r"cat|cp|less|ll|ls|mkdir|more|mv|rm|rmdir|system|sx")
_PROGRAMS = re.compile(r"!|bash|cmd|perl|pypy|python[23]?|ruby|script|sh|shell|system|sx")
_READS_ONLY = re.compile(r"\s*(cat|echo|grep|head|less|ll|ls|more|tail|wc)\b[^>|;&\n]*\s*")
_TIMEIT_OPTIONS = re.compile(r"\s*(-[tcqo]*[nrpv]\s*\w+\s*|-[tcqo]+\s+)*")


class Shell:
    """The methods of IPython's shell that its own syntax stands for."""

    def __init__(self, module: ScriptModule, project: Project) -> None:
        self._module = module
        self._project = project
        builtins_of(module).update(get_ipython=lambda: self, display=_display, __IPYTHON__=True)

    def system(self, command: str) -> None:
        if not _READS_ONLY.fullmatch(command):
            files = re.findall(r"[\w.-]+\.\w+", command)
            self._project.unsettled.update(dict.fromkeys(files, _not_run(command)))

    def getoutput(self, command: str) -> Placeholder:
        self.system(command)
        return _not_run(command)

    def run_line_magic(self, name: str, line: str) -> object:
        line = line.strip()
        is_literal = re.search(r"[${]", line) is None  # IPython would put variables in.
        if name == "pwd":
            return os.getcwd()
        if name == "cd" and is_literal and not line.startswith("-"):
            self._change_folder(os.path.expanduser(line.strip("'\"") or "~"))
        elif name in ("env", "set_env") and is_literal:
            return self._environment(*re.split(r"\s*[=\s]\s*", line, maxsplit=1))
        elif name in ("timeit", "time", "prun"):
            self._skip_code(f"%{name}", line[_TIMEIT_OPTIONS.match(line).end() :], name != "timeit")  # type: ignore[union-attr]
        elif _COMMANDS.fullmatch(name):
            self.system(f"{name} {line}")
        elif not _HARMLESS.fullmatch(name):
            self._skip_unknown(f"%{name}")
        return _not_run(f"%{name}")

    def run_cell_magic(self, name: str, line: str, cell: str) -> None:
        if name == "timeit":
            self._skip_code("%%timeit", f"{line[_TIMEIT_OPTIONS.match(line).end() :]}\n{cell}", False)  # type: ignore[union-attr]
        elif name in ("writefile", "file") and (
            parts := re.fullmatch(r"\s*(-a|--append)?\s*([^${]+?)\s*", line)
        ):
            self._write(os.path.abspath(parts[2].strip("'\"")), cell.encode(), parts[1] is not None)
        elif _PROGRAMS.fullmatch(name):
            self.system(cell)
            for output in re.findall(r"--(?:out|err|proc)[= ]+(\w+)", line):
                builtins_of(self._module).unbind(output, _not_run(f"%%{name}"))
        elif not _HARMLESS.fullmatch(name):
            self._skip_unknown(f"%%{name}")

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        self._skip_unknown(f"get_ipython().{name}")
        use(_not_run(f"get_ipython().{name}"))

    def _change_folder(self, folder: str) -> None:
        if os.path.isdir(folder):
            self._project.undo.callback(os.chdir, os.getcwd())
            os.chdir(folder)
            self._project.folders.insert(0, os.getcwd())

    def _environment(self, name: str, value: str | None = None) -> object:
        if value is None:
            return os.environ[name] if name else dict(os.environ)
        if name in os.environ:
            self._project.undo.callback(os.environ.__setitem__, name, os.environ[name])
        else:
            self._project.undo.callback(os.environ.pop, name, None)
        os.environ[name] = value
        return None

    def _write(self, path: str, content: bytes, appends: bool) -> None:
        """An import gets the text. Nothing is written, so any other reader of a different file is skipped."""
        project = self._project
        on_disk = Path(path).read_bytes() if os.path.isfile(path) else None
        if appends:
            content = project.written.get(path, on_disk or b"") + content
        project.written[path] = content
        if content != on_disk:
            project.unsettled[os.path.basename(path)] = _not_run("%%writefile")

    def _skip_code(self, magic: str, text: str, binds: bool) -> None:
        """`%timeit` runs its code an unknown number of times, and keeps the names that it binds to itself."""
        text = to_python(text)
        if not binds:
            text = "def timed():\n pass\n" + "".join(f" {line}\n" for line in text.split("\n"))
        effects = Effects(
            self._project, compile(text, magic, "exec", dont_inherit=True), vars(self._module), {}
        )
        unbind_affected(self._project, effects, _not_run(magic), kept=["timed"])

    def _skip_unknown(self, magic: str) -> None:
        """It may bind or change any variable, as `%run` and `%store` do, or the environment."""
        failure = _not_run(magic)
        self._project.unsettled[os] = failure
        for module in self._project.scripts:
            scope = builtins_of(module)
            for name, value in list(vars(module).items()):
                if not (name.startswith("__") or _is_script_language(value)):
                    scope.unbind(name, failure)
            scope.refuse_listing(failure)


def _is_script_language(value: object) -> bool:
    """`T`, `tvm` and their like, whose meaning the transpiler has taken from the file's own imports."""
    is_namespace = isinstance(value, ModuleType) and value.__name__.startswith("tvmscript_tx.")
    return is_namespace or isinstance(value, Placeholder)


def _not_run(command: str) -> Placeholder:
    first_line = command.strip().partition("\n")[0]
    message = f"this depends on `{first_line}`, which only IPython runs"
    return Placeholder(lambda: Mistake(NEEDS_TVM, message, "write what the scripts need as plain Python"))


def _display(*values: object, **options: object) -> None:
    for value in values:
        print(repr(value))
