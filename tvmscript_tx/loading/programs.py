"""A file as compiled top-level statements, so that one of them can be skipped."""

from __future__ import annotations
import __future__

import sys
from collections.abc import Sequence
from types import CodeType
from typing import NamedTuple, cast

from tvmscript_tx.builder.positions import Source
from tvmscript_tx.loading.project.config import Config
from tvmscript_tx.loading.project.notebooks import POSTPONE_ANNOTATIONS, is_notebook
from tvmscript_tx.loading.transpiling import translator
from tvmscript_tx.transpiler.format import Translation, is_generated

_POSTPONED = __future__.annotations.compiler_flag


class Program(NamedTuple):
    """A file's translation, and each top-level statement's code with its first line in the file."""

    translation: Translation
    statements: Sequence[tuple[CodeType, int]] = ()

    def source(self, filename: str, content: str | bytes) -> Source:
        """What leads from this code back to the file."""
        from tvmscript_tx.transpiler.text import decode

        if not self.translation.origins:
            return Source(filename)
        source = Source(filename, decode(content, filename), self.translation.code, self.translation.origins)
        source.note_errors(self.translation.errors, [each.span for each in self.translation.definitions])
        return source


def compile_script(content: bytes, filename: str, config: Config) -> Program:
    """Transpile and compile a file, through the cache."""
    if config.plugins:
        from tvmscript_tx.loading.transpiling.plugins import load_plugins

        load_plugins(config)  # Cached code imports them too.
    if is_generated(content):
        try:
            return compile_python(content, filename)
        except SyntaxError as error:
            return Program(Translation("", (Translation("").refusal(error, filename),)))
    entry = translator.cache_entry("statements", content, filename, config, str(sys.flags.optimize))
    if entry is not None and (stored := entry.read()) is not None:
        packed, statements = cast("tuple[object, Sequence[tuple[CodeType, int]]]", stored)
        return Program(translator.unpack(packed), statements)
    translation = translator.translate_file(content, filename, config, will_compile=True)
    program = compile_translation(translation, filename)
    if entry is not None and not program.translation.errors:
        entry.write(translator.pack(program), translator.plugin_files(config))
    return program


def compile_python(content: bytes, filename: str) -> Program:
    """Compile a file that needs no transpiling. Raises `SyntaxError` as an import does."""
    import ast

    statements = []
    flags = _POSTPONED if b".import_(" in content else 0
    for index, node in enumerate(ast.parse(content, filename).body):
        if not (index and isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            code = compile(ast.Module([node], []), filename, "exec", flags, dont_inherit=True)
            flags |= code.co_flags & _POSTPONED
            statements.append((code, node.lineno))
    return Program(Translation(""), statements)


def compile_translation(translation: Translation, filename: str) -> Program:
    """Compile what the transpiler made of a file."""
    from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT

    lines = translation.code.split("\n")
    name = f"<generated from {filename}>"
    starts = [line for line, _ in translation.statements]
    statements = []
    flags = PyCF_ALLOW_TOP_LEVEL_AWAIT if is_notebook(filename) else 0
    if ".import_(" in translation.code:
        flags |= _POSTPONED  # To name a missing part of TVM in an annotation is no use of it.
    for start, end in zip(starts, [*starts[1:], len(lines) + 1], strict=False):
        text = "\n".join([*lines[start - 1 : end - 1], ""])
        try:
            code = compile(text, name, "exec", flags, dont_inherit=True)
        except (SyntaxError, RecursionError, MemoryError) as error:
            # The code for a wrong definition need not be Python.
            found = (
                translation.diagnostics
                if translation.errors
                else (translation.refusal(error, filename, start),)
            )
            return Program(translation._replace(diagnostics=found))
        flags |= _POSTPONED if text.startswith(POSTPONE_ANNOTATIONS) else code.co_flags & _POSTPONED
        line = translation.origins[min(start, len(translation.origins)) - 1]
        statements.append((_move_down(code, start - 1), line))
    return Program(translation, tuple(statements))


def _move_down(code: CodeType, lines: int) -> CodeType:
    constants = (_move_down(each, lines) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_firstlineno=code.co_firstlineno + lines, co_consts=tuple(constants))
