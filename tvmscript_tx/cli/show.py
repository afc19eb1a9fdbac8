"""`tvmscript-tx show`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tvmscript_tx.cli.calls import checked_option, open_script, weights_option
from tvmscript_tx.cli.options import cpu_option, schedule_option, takes_file
from tvmscript_tx.cli.output import say, show_code
from tvmscript_tx.diagnostics import ScriptError
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.documents import Document
from tvmscript_tx.loading.project.files import SourceFile

if TYPE_CHECKING:
    from tvmscript_tx.loading.scripts import Built

# Each stage, with the language that it is highlighted as.
_STAGES = {
    "builder": "python",
    "ir": "python",
    "scheduled": "python",
    "lowered": "python",
    "llvm": "llvm",
    "asm": "gas",
}


@click.command()
@takes_file
@click.argument("name", required=False)
@click.option("--stage", type=click.Choice([*_STAGES, "graph"]), help="What to print.  [default: ir]")
@click.option("--after", metavar="PASS", help="Print the module after this pass. An unknown name lists them.")
@click.option("-o", "--output", metavar="FILE.svg", type=click.Path(), help="Where --stage graph draws.")
@weights_option
@checked_option
@schedule_option
@cpu_option
def show(
    file: SourceFile,
    name: str | None,
    stage: str | None,
    after: str | None,
    output: str | None,
    weights: str | None,
    checked: bool,
    schedule: bool,
    cpu: str | None,
) -> None:
    """Print one stage of the way from a script to machine code.

    Without NAME, every definition is shown. `builder` is always of the whole file, and does not run it.
    `graph` is an SVG picture of one Relax function: its operators, their shapes, and the fused kernels.
    """
    if stage and after is not None:
        raise click.UsageError("give either --stage or --after")
    if after in (*_STAGES, "graph"):
        raise click.UsageError(f"`{after}` is a stage and not a pass; use --stage {after}")
    stage = stage or "ir" if after is None else after
    if stage == "graph":
        if not schedule:
            raise click.UsageError("with --no-schedule there are no kernels to draw")
        _draw_graph(file, name, output, weights)
        return
    if output is not None:
        raise click.UsageError("-o is for --stage graph; redirect the text of another stage with >")
    if stage == "builder":
        show_code(_builder_code(file))
        if name:
            say(f"note: this stage is of the whole file, so `{name}` was not looked for", err=True)
        return
    from tvmscript_tx.driver.compile import stage_text

    with open_script(file) as script:
        several = [] if name or script.has_errors else list(script.definitions())
        selected = [script.select(each) for each in several] or [script.select(name)]
    texts = (
        _ir_text(ir, function)
        if stage == "ir"
        else stage_text(
            ir, stage, name=function, weights=weights, checked=checked, schedule=schedule, cpu=cpu
        )
        for ir, function in selected
    )
    show_code("\n\n".join(text.rstrip("\n") + "\n" for text in texts), _STAGES.get(stage, "python"))


def _draw_graph(file: SourceFile, name: str | None, output: str | None, weights: str | None) -> None:
    from tvmscript_tx.storage import write_atomically
    from tvmscript_tx.tools.graph.kernels import describe_model
    from tvmscript_tx.tools.graph.svg import SIGNATURE, draw_diagram, require_graphviz
    from tvmscript_tx.tools.outputs import require_replaceable

    if output is None and sys.stdout.isatty():
        raise click.UsageError(f"name a file for the picture, as in `-o {file.path.stem}.svg`")
    if output is not None:
        if Path(output).suffix.lower() not in ("", ".svg"):
            raise InputError(f"the picture is SVG; name it so, as in `-o {file.path.stem}.svg`")
        require_replaceable(output, "a picture that `show` drew", (SIGNATURE,))
    require_graphviz()
    with open_script(file) as script:
        target = script.target(name)
    picture = draw_diagram(
        describe_model(target.ir, target.symbol, weights), f"{file.path.name}: {target.symbol}"
    )
    if output is None:
        click.echo(picture, nl=False)
    else:
        write_atomically(output, picture)
        say(f"wrote {output}", err=True)


def _builder_code(file: SourceFile) -> str:
    from tvmscript_tx.tools.build import translate_script
    from tvmscript_tx.transpiler.literals import restore_literals

    document = Document.of(file)
    translation = translate_script(file, document, file.config.spans)
    if translation is None:
        raise InputError(f"{file.path} holds no script")
    if translation.errors:
        raise ScriptError(translation.errors)
    return restore_literals(translation.code.encode(), document.literals).decode()


def _ir_text(ir: Built, function: str | None) -> str:
    from tvmscript_tx.driver.program import Program
    from tvmscript_tx.ir.function import IRModule

    if function is None or not isinstance(ir, IRModule):
        return ir.script()
    program = Program(ir)
    return program.needed_by([program.resolve(function)]).script()
