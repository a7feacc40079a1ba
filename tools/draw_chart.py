"""Prints the README's chart, as SVG, from the results of `make bench-field` in docs/results.

Usage: python tools/draw_chart.py > docs/speed.svg
"""

import json
from html import escape
from pathlib import Path
from typing import NamedTuple

RESULTS = Path(__file__).resolve().parents[1] / "docs/results"
COLOURS = {"Q8_0": "#1f6fb2", "Q4_K_M": "#e08a1e"}
WORKLOADS = ["prefill", "long-prefill", "agent-prompt", "decode", "crowd"]
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 720, 110, 220, 60, 16, 14


class Ratio(NamedTuple):
    median: float
    lowest: float
    highest: float
    peer: str
    machine: str


def read_ratio(weights: str, workload: str) -> Ratio:
    result = json.loads((RESULTS / f"field-{weights}-{workload}.json").read_text())
    ratio, config = result["timing"][f"{workload}.ratio"], result["config"]
    peer = config["rival.model"].rpartition(" ")[0] or config["rival.model"]  # Without its version.
    machine = f"{config['threads']} threads, {result['provenance']['pack']}"
    return Ratio(ratio["median"], ratio["min"], ratio["max"], peer, machine)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words, quote=False)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{colour}"/>'


def draw() -> str:
    ratios = {(kind, name): read_ratio(kind, name) for kind in COLOURS for name in WORKLOADS}
    most = max(ratio.highest for ratio in ratios.values())
    machines = "; ".join(sorted({ratio.machine for ratio in ratios.values()}))
    scale = (WIDTH - LEFT - RIGHT) / most
    group = len(COLOURS) * BAR + GAP
    bottom = TOP + len(WORKLOADS) * group
    title = f"Speed as a multiple of the fastest peer's (Qwen3-0.6B shapes, {machines})"
    parts = [box(0, 0, WIDTH, bottom + 24, "white"), text(12, 22, title, 'font-weight="bold"')]
    for index, (weights, colour) in enumerate(COLOURS.items()):
        parts += [
            box(LEFT + 90 * index, 34, 12, 12, colour),
            text(LEFT + 90 * index + 17, 45, weights),
        ]
        for row, workload in enumerate(WORKLOADS):
            median, lowest, highest, peer, _ = ratios[weights, workload]
            y = TOP + row * group + index * BAR
            parts += [
                box(LEFT, y, median * scale, BAR - 2, colour),
                box(
                    LEFT + lowest * scale, y + BAR / 2 - 1.5, (highest - lowest) * scale, 1, "black"
                ),
                text(LEFT + highest * scale + 6, y + BAR - 4, f"{median:.2f}× {peer}"),
            ]
    parts += [text(12, TOP + row * group + BAR + 3, name) for row, name in enumerate(WORKLOADS)]
    parts += [
        text(LEFT + 200, 45, "bar: median of the rounds; line: their range", 'fill="#555"'),
        box(LEFT + scale, TOP - 6, 1, bottom - TOP + 2, "black"),
        text(LEFT + scale, bottom + 12, "1× = the fastest peer", 'text-anchor="middle"'),
    ]
    size = f'width="{WIDTH}" height="{bottom + 24}"'
    font = 'font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *parts, "</svg>"])


if __name__ == "__main__":
    print(draw())
