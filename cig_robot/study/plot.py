"""One picture of some runs: their learning curves, CIG's three factors, and where they went."""

import os
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.ticker import EngFormatter, NullLocator

from cig_robot.errors import InputError
from cig_robot.runs.folder import Run
from cig_robot.study import drawing
from cig_robot.study.figures import Curves, Metrics, display_scale, outcomes, thin, title
from cig_robot.study.maps import CoverageMap, read_map

FACTORS = {
    "bonus/novelty": "CIG's novelty",
    "bonus/learnability": "CIG's learnability",
    "bonus/noise_channels": "Channels removed as noise",
    "bonus/competence": "CIG's competence",
}
_POINTS = 150
_OUT_OF_REACH, _UNVISITED = "0.72", "white"


def plot_runs(runs: Sequence[Path], out: Path | None = None) -> Path:
    """Write a PNG and return its path: by default plot.png, or comparison.png, in the first run's folder."""
    if not runs:
        raise InputError("Name at least one run folder to plot.")
    folders = [Run(path) for path in runs]
    default = folders[0].path / ("plot.png" if len(runs) == 1 else "comparison.png")
    out = default if out is None else Path(out).expanduser()
    if out.suffix.lower() != ".png" or out.is_dir():
        raise InputError(f"The picture is a PNG file, so --out must name one, not {out}.")
    labels = _labels(folders)

    metrics = [run.metrics if run.metrics_path.exists() else [] for run in folders]
    rows: Metrics = [row for logged in metrics for row in logged]
    figures = outcomes(rows)
    factors = [name for name in FACTORS if any(name in row for row in rows)]
    curves = [thin(logged, figures + factors, _POINTS) for logged in metrics]
    maps = {index: found for index, run in enumerate(folders) if (found := read_map(run))}

    with drawing.picture(out) as figure:
        figure_panels, factor_panels, map_panels = drawing.panels(
            figure, max(len(figures), 1), len(factors), len(maps)
        )
        if not figures:
            figure_panels[0].set_axis_off()
            figure_panels[0].text(0.5, 0.5, "No episode has ended yet.", ha="center")
        for name, axes in [
            *zip(figures, figure_panels, strict=False),
            *zip(factors, factor_panels, strict=True),
        ]:
            _draw_curves(axes, name, curves)
        for (index, found), axes in zip(maps.items(), map_panels, strict=True):
            _draw_map(axes, found, most=max(other.visits.max() for other in maps.values()))
            axes.set_title(drawing.wrapped(labels[index]), color=drawing.line_style(index)["color"], size=10)
        drawing.add_legend(figure, labels)
    return out


def _labels(runs: Sequence[Run]) -> list[str]:
    """As much of each path as tells the runs apart, and the bonus if the path does not name it."""
    paths = [run.path.resolve() for run in runs]
    shared = os.path.commonpath([path.parent for path in paths])
    names = [str(path.relative_to(shared)) for path in paths]
    bonuses = [run.settings.bonus for run in runs]
    return [
        name if bonus in name.lower() else f"{name} ({bonus})"
        for name, bonus in zip(names, bonuses, strict=True)
    ]


def _draw_curves(axes: Axes, name: str, runs: Sequence[Curves]) -> None:
    for index, curves in enumerate(runs):
        steps, values = curves.points(name)
        drawing.draw_line(axes, steps, np.multiply(values, display_scale(name)), index)
    axes.set_title(FACTORS.get(name) or title(name))
    drawing.finish_curves(axes)


def _draw_map(axes: Axes, found: CoverageMap, most: int) -> None:
    rows, columns = found.visits.shape
    # Square cells, unless the map would be a sliver.
    axes.set_box_aspect(np.clip(rows / columns, 0.4, 2.5))
    ground = ListedColormap([_OUT_OF_REACH, _UNVISITED])
    axes.imshow(found.reachable, cmap=ground, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    image = axes.imshow(
        np.ma.masked_equal(found.visits, 0),
        cmap=mpl.colormaps["viridis"],
        norm=LogNorm(1, max(most, 10)),
        aspect="auto",
        interpolation="nearest",
    )
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.05, 1)), format=EngFormatter(sep=""))
    bar.set_label("Visits")
    bar.ax.yaxis.set_minor_locator(NullLocator())
    axes.set(xticks=[], yticks=[])
    axes.set_xlabel("White: never visited. Grey: out of reach.", size=8)
    axes.spines[:].set(visible=True, color=_OUT_OF_REACH)
