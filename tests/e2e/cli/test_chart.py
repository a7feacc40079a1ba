"""The README's chart shows the committed results, and this release can still read them."""

import draw_chart
from fixtures import ROOT


def test_the_chart_is_drawn_from_the_results():
    assert (ROOT / "docs/speed.svg").read_text() == draw_chart.draw() + "\n"


def test_the_results_can_be_compared(tandem):
    files = sorted(draw_chart.RESULTS.glob("*.json"))
    assert files
    for file in files:
        assert ".ratio" in tandem("bench", "compare", file, file).stdout
