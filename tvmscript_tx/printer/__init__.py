"""IR as TVMScript: a file that reads back as the same IR, or a fragment for `repr`."""

from __future__ import annotations

from tvmscript_tx.diagnostics import Mistake, ScriptError
from tvmscript_tx.ir.elements import can_unpack
from tvmscript_tx.ir.function import BaseFunc, IRModule, PrimFunc
from tvmscript_tx.ir.node import Node
from tvmscript_tx.printer import calls, devices, functions, relax  # noqa: F401 (they register their rules)
from tvmscript_tx.printer.constants import MOST_ELEMENTS_LISTED, Constants, Elements, count_elements
from tvmscript_tx.printer.spellings import SPELLINGS
from tvmscript_tx.printer.writer import Printer


def print_script(
    node: Node,
    generation: str | None = None,
    *,
    show_meta: bool = False,
    digests: bool = False,
    most_listed: int = MOST_ELEMENTS_LISTED,
) -> str:
    """A function or a module as a complete file; any other node as a fragment.

    Without `show_meta`, large constants that have more than `most_listed` elements in all lose them, or with
    `digests` get a digest. Raises `ScriptError` at the first construct that `generation` cannot express.
    """
    if generation is not None and generation not in SPELLINGS:
        raise ValueError(f"there is no generation {generation!r}; choose one of {', '.join(SPELLINGS)}")
    own = _generation_of(node)
    whole = isinstance(node, BaseFunc | IRModule)

    def write(elements: Elements) -> Printer:
        printer = Printer(
            SPELLINGS[generation or own], translating=generation not in (None, own), exact=whole
        )
        printer.constants = Constants(elements)
        try:
            printer.write_root(node)
        except Mistake as mistake:
            raise ScriptError([mistake.at(printer.span)]) from None
        return printer

    printer = write(Elements.IN_METADATA if show_meta else Elements.DIGESTED if digests else Elements.OMITTED)
    left_out = printer.constants.left_out
    if whole and left_out and sum(map(count_elements, left_out)) <= most_listed:
        can_list = all(can_unpack(each.data.dtype) for each in left_out)
        printer = write(Elements.LISTED if can_list else Elements.IN_METADATA)
    return printer.file() if whole else printer.fragment()


def describe(node: Node) -> str:
    """Any node as a fragment of a script, without imports. Even malformed IR gives some text."""
    try:
        printer = Printer(SPELLINGS[_generation_of(node)], translating=False, exact=False)
        printer.write_root(node)
        return printer.fragment()
    except Exception as error:  # A debugger or a test report must still be able to show the node.
        return f"<malformed {type(node).__name__}: {type(error).__name__}: {error}>"


def highlight_html(node: Node) -> str:
    """`describe(node)` in colour, for a notebook."""
    from tvmscript_tx.printer.highlight import python_as_html

    return python_as_html(describe(node))


def _generation_of(node: Node) -> str:
    """A module's TensorIR decides, since only there does the generation change a meaning."""
    members = node.functions.values() if isinstance(node, IRModule) else ()
    decides = next((each for each in members if isinstance(each, PrimFunc)), node)
    return getattr(decides, "generation", "0.27")
