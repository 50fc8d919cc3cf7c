"""What the pictures share: a style, a grid of panels, colours and a legend. None needs a screen."""

import contextlib
import math
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from cig_robot.runs.files import replacing

_STYLE: Any = {
    # Labels are the user's, and a dollar sign in one is a dollar sign.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "grid.color": "0.92",
    "axes.axisbelow": True,
}
_COLOURS = [f"tab:{name}" for name in ("blue", "orange", "green", "red", "purple")]
_COLOURS += [f"tab:{name}" for name in ("brown", "pink", "gray", "olive", "cyan")]
_DASHES = ("-", "--", ":", "-.")
_PANEL_WIDTH, _PANEL_HEIGHT, _LEGEND_ROW_HEIGHT = 4.0, 3.1, 0.25  # inches
_LETTERS_PER_PANEL = 40


@contextlib.contextmanager
def picture(path: Path) -> Iterator[Figure]:
    """A figure that is saved as a PNG when the block ends."""
    with mpl.rc_context(_STYLE):
        figure = Figure(layout="constrained", dpi=100)
        yield figure
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            figure.savefig(file, format="png", bbox_inches="tight", metadata={"Software": None})


def panels(figure: Figure, *counts: int, height: float = _PANEL_HEIGHT) -> list[list[Axes]]:
    """Groups of `counts` panels. Each group starts a row."""
    columns = max(counts) if max(counts) <= 4 else 3 if max(counts) <= 6 else 4
    rows = [math.ceil(count / columns) for count in counts]
    figure.set_size_inches(columns * _PANEL_WIDTH, sum(rows) * height)
    grid = figure.add_gridspec(sum(rows), columns)
    return [
        [figure.add_subplot(grid[sum(rows[:group]) * columns + place]) for place in range(count)]
        for group, count in enumerate(counts)
    ]


def line_style(index: int) -> dict[str, Any]:
    cycle, place = divmod(index, len(_COLOURS))
    return {"color": _COLOURS[place], "linestyle": _DASHES[cycle % len(_DASHES)]}


def draw_line(axes: Axes, steps: Any, values: Any, index: int) -> None:
    axes.plot(steps, values, marker="o" if len(steps) == 1 else "", **line_style(index))


def finish_curves(axes: Axes) -> None:
    if axes.dataLim.y0 >= 0:
        # From zero, so that a small wobble does not pass for a change.
        top = axes.dataLim.y1 if axes.dataLim.y1 > 0 else 1
        axes.set_ylim(-0.03 * top, 1.05 * top)
    axes.set_xlabel("Steps")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(True)


def wrapped(label: str) -> str:
    return textwrap.fill(label, _LETTERS_PER_PANEL)


def add_legend(figure: Figure, labels: Sequence[str]) -> None:
    width, height = figure.get_size_inches()
    letters = width / _PANEL_WIDTH * _LETTERS_PER_PANEL
    columns = max(1, int(letters // (max(map(len, labels)) + 6)))
    figure.set_size_inches(width, height + math.ceil(len(labels) / columns) * _LEGEND_ROW_HEIGHT)
    lines = [Line2D([], [], linewidth=2.5, **line_style(index)) for index in range(len(labels))]
    legend = figure.legend(
        lines, [" "] * len(labels), loc="outside upper center", ncols=columns, frameon=False
    )
    # Given at once, a label that starts with an underscore would be hidden.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
