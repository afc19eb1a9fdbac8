#!/usr/bin/env python3
"""Draw the output of kernels.py as a bar chart.

python kernels.py --peers PYTHON | python chart.py > ../../docs/performance.svg
"""

from __future__ import annotations

import re
import sys

LEFT, ROW, UNIT = 140, 22, 120


def chart(ratios: dict[str, float]) -> str:
    width, height = LEFT + UNIT * max(ratios.values()) + 60, ROW * len(ratios) + 40
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for row, name in enumerate(sorted(ratios, key=ratios.__getitem__, reverse=True)):
        top, length = 28 + ROW * row, UNIT * ratios[name]
        lines += [
            f'<text x="{LEFT - 8}" y="{top + 13}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length:.0f}" height="{ROW - 5}" fill="#4477aa"/>',
            f'<text x="{LEFT + max(length, UNIT) + 6:.0f}" y="{top + 13}">{ratios[name]:.2f}x</text>',
        ]
    lines += [
        f'<path d="M{LEFT + UNIT} 22V{height - 10}" stroke="black" stroke-dasharray="4 3"/>',
        f'<text x="{LEFT + UNIT}" y="16" text-anchor="middle">the best peer</text>',
    ]
    return "\n".join([*lines, "</svg>"])


if __name__ == "__main__":
    rows = re.findall(r"^(\w+) .*\| ([\d.]+)x the best peer", sys.stdin.read(), re.MULTILINE)
    print(chart({name: float(ratio) for name, ratio in rows}))
