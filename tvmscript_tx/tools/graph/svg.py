"""Draws a diagram as SVG. Graphviz places the boxes and routes the arrows, and sees none of their text."""

from __future__ import annotations

import textwrap
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tvmscript_tx.errors import InputError
from tvmscript_tx.tools.graph.kernels import Box, Diagram, Role, Row

SIGNATURE = b"<!-- Drawn by tvmscript-tx. -->\n"

_CHARACTER, _LINE, _PADDING, _MARGIN = 7.3, 16, 8, 16  # In pixels, for a monospaced font of 12.
_POINTS_IN_AN_INCH = 72
_WIDEST_CELL = 72  # Characters.
_MOST_SKIPPED = 1000  # Levels, by all arrows together. Each is a node to Graphviz, whose time grows quickly.
_GREY = "#6b7280"
_ROLES: dict[Role, tuple[str, str]] = {
    "tensor": ("#bbf7d0", "input or result"),
    "product": ("#fed7aa", "kernel with a product"),
    "kernel": ("#bfdbfe", "other kernel"),
    "once": ("#e5e7eb", "run once, on weights"),
}

Point = tuple[float, float]


class _Text(NamedTuple):
    """A box's text, with each piece at its line and column."""

    title: str
    pieces: list[tuple[int, int, str, str]]
    width: float
    height: float


def require_graphviz() -> Any:
    try:
        import pygraphviz
    except ImportError as error:
        raise InputError("drawing a graph needs Graphviz: pip install 'pygraphviz>=2'") from error
    return pygraphviz


def draw_diagram(diagram: Diagram, title: str) -> bytes:
    diagram = _replace_long_arrows(diagram)
    texts = list(map(_typeset, diagram.boxes))
    (width, height), centres, curves = _lay_out(texts, diagram.arrows)
    legend = Element("g")
    top = _MARGIN + 3 * _LINE
    width = max(width, _draw_legend(legend, diagram, title)) + 2 * _MARGIN
    height += top + _MARGIN
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", width=f"{width:.0f}", height=f"{height:.0f}")
    svg.attrib |= {"viewBox": f"0 0 {width:.0f} {height:.0f}", "font-size": "12"}
    svg.set("font-family", "DejaVu Sans Mono, Menlo, Consolas, monospace")
    _add(svg, "title", _escape_unprintable(title))
    _add(svg, "rect", width="100%", height="100%", fill="white")
    marker = _add(svg, "marker", id="tip", markerWidth=10, markerHeight=8, refY=4, orient="auto")
    _add(marker, "path", d="M0,0 L9,4 L0,8z", fill=_GREY)
    svg.append(legend)
    body = _add(svg, "g", transform=f"translate({_MARGIN},{top})")
    for first, *rest in curves:
        path = "M{:.1f},{:.1f} C".format(*first) + " ".join(f"{x:.1f},{y:.1f}" for x, y in rest)
        _add(body, "path", d=path, fill="none", stroke=_GREY, marker_end="url(#tip)")
    for box, text, centre in zip(diagram.boxes, texts, centres, strict=True):
        _draw_box(body, box.role, text, centre)
    ElementTree.indent(svg, "")
    return SIGNATURE + ElementTree.tostring(svg, "unicode").encode() + b"\n"


def _replace_long_arrows(diagram: Diagram) -> Diagram:
    """Where many skip far, as from a mask to every layer, the longest become a note in their target."""
    boxes, levels = list(diagram.boxes), [0] * len(diagram.boxes)
    for source, target in diagram.arrows:
        levels[target] = max(levels[target], levels[source] + 1)
    nearest: dict[int, int] = {}  # A box can always move down to just above its first user.
    for source, target in diagram.arrows:
        nearest[source] = min(nearest.get(source, levels[target]), levels[target])
    skipped = {(source, target): levels[target] - nearest[source] for source, target in diagram.arrows}
    ordered = sorted(skipped, key=skipped.__getitem__)
    totals = zip(ordered, accumulate(map(skipped.__getitem__, ordered)), strict=True)
    replaced = {arrow for arrow, total in totals if total > _MOST_SKIPPED}
    for source, target in sorted(replaced):
        line = next((f", line {row.line}" for row in boxes[source].rows if row.line), "")
        note = Row(f"reads from {boxes[source].title}{line}", "", is_free=True)
        boxes[target] = boxes[target]._replace(rows=[*boxes[target].rows, note])
    return Diagram(boxes, [each for each in diagram.arrows if each not in replaced])


def _add(parent: Element, tag: str, text: str | None = None, **attributes: str | float) -> Element:
    spelled = {
        key.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1)}"
        for key, value in attributes.items()
    }
    element = ElementTree.SubElement(parent, tag, spelled)
    element.text = text
    return element


def _escape_unprintable(text: str) -> str:
    """XML cannot hold most control characters at all, and the others would not show."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _count_columns(text: str) -> int:
    return len(text) + (0 if text.isascii() else sum(unicodedata.east_asian_width(c) in "WF" for c in text))


def _typeset(box: Box) -> _Text:
    def wrap(text: str) -> list[str]:
        return textwrap.wrap(_escape_unprintable(text), _WIDEST_CELL, subsequent_indent="    ")

    lines = [
        (cells, row.is_free)
        for row in box.rows
        for cells in zip_longest(wrap(row.line), wrap(row.text), wrap(row.types), fillvalue="")
    ]
    pieces: list[tuple[int, int, str, str]] = []
    column = 0
    for index, colour in enumerate((_GREY, "black", "#1d4ed8")):
        own = [
            (at, column, cells[index], _GREY if is_free else colour)
            for at, (cells, is_free) in enumerate(lines, 1)
            if cells[index]
        ]
        pieces += own
        column += max((_count_columns(text) + 2 for _, _, text, _ in own), default=0)
    title = _escape_unprintable(box.title)
    width = max(column - 2, _count_columns(title)) * _CHARACTER + 2 * _PADDING
    return _Text(title, sorted(pieces), width, (len(lines) + 1) * _LINE + _PADDING)


def _lay_out(
    texts: Sequence[_Text], arrows: Sequence[tuple[int, int]]
) -> tuple[Point, list[Point], list[list[Point]]]:
    """The size of it all, the centre of each box, and each arrow as a chain of Bézier curves."""
    graph = require_graphviz().AGraph(directed=True, ranksep=0.35, nodesep=0.3)
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    for at, text in enumerate(texts):
        graph.add_node(at, width=text.width / _POINTS_IN_AN_INCH, height=text.height / _POINTS_IN_AN_INCH)
    graph.add_edges_from(arrows)
    graph.layout("dot")
    _, _, width, height = map(float, graph.graph_attr["bb"].split(","))

    def read_point(text: str) -> Point:
        x, y = map(float, text.split(","))
        return x, height - y

    centres = [read_point(graph.get_node(at).attr["pos"]) for at in range(len(texts))]
    # The first point of each, `e,x,y`, is the tip of the arrow, which the marker draws.
    curves = [list(map(read_point, edge.attr["pos"].split()[1:])) for edge in graph.edges()]
    return (width, height), centres, [each for each in curves if each]


def _draw_box(parent: Element, role: Role, text: _Text, centre: Point) -> None:
    left, top = centre[0] - text.width / 2, centre[1] - text.height / 2
    group = _add(parent, "g", transform=f"translate({left:.1f},{top:.1f})")
    group.set("class", role)
    _add(group, "rect", width=text.width, height=text.height, rx=4, fill="white", stroke=_GREY)
    _add(group, "rect", x=0.5, y=0.5, width=text.width - 1, height=_LINE + 2, rx=4, fill=_ROLES[role][0])
    _add(group, "text", text.title, x=_PADDING, y=_LINE - 2, font_weight="bold")
    for line, column, piece, colour in text.pieces:
        _add(group, "text", piece, x=_PADDING + column * _CHARACTER, y=(line + 1) * _LINE + 1, fill=colour)


def _draw_legend(parent: Element, diagram: Diagram, title: str) -> float:
    """Gives its width."""
    counts = Counter(box.role for box in diagram.boxes)
    heading = _escape_unprintable(title)
    _add(parent, "text", heading, x=_MARGIN, y=_MARGIN + 4, font_weight="bold")
    left: float = _MARGIN
    for role, (colour, meaning) in _ROLES.items():
        if counts[role]:
            label = f"{meaning} ({counts[role]})"
            _add(
                parent, "rect", x=left, y=_MARGIN + _LINE - 2, width=12, height=12, fill=colour, stroke=_GREY
            )
            _add(parent, "text", label, x=left + 18, y=_MARGIN + _LINE + 8)
            left += 36 + len(label) * _CHARACTER
    return max(left, _count_columns(heading) * _CHARACTER)
