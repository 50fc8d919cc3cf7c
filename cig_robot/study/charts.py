"""A study's pictures, with a panel for each environment."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cig_robot.study import drawing
from cig_robot.study.estimates import MeanCurve, estimate
from cig_robot.study.figures import title
from cig_robot.study.results import Results


def draw_finals(results: Results, name: str, path: Path) -> None:
    """Each method's mean and interval, above a tick for each seed."""
    environments, methods = results.environments_with(name), results.grid.methods
    with drawing.picture(path) as figure:
        (panels,) = drawing.panels(figure, len(environments), height=1.1 + 0.33 * len(methods))
        for environment, axes in zip(environments, panels, strict=True):
            for row, method in enumerate(methods):
                values = results.final(name, environment, method)
                if found := estimate(values):
                    colour = drawing.line_style(row)["color"]
                    axes.plot([found.low, found.high], [row, row], color=colour, linewidth=2.5)
                    axes.plot(found.mean, row, "o", color=colour, markersize=7)
                    axes.plot(
                        list(values.values()), [row + 0.3] * len(values), "|", color="0.4", markersize=5
                    )
            axes.set_yticks(range(len(methods)), map(drawing.wrapped, methods))
            axes.tick_params(labelleft=axes.get_position().x0 == panels[0].get_position().x0)
            axes.set(title=drawing.wrapped(environment), xlabel=title(name), ylim=(len(methods) - 0.4, -0.5))
            axes.locator_params("x", nbins=5)
            axes.grid(True)
        figure.set_figwidth(figure.get_figwidth() + 1.5)  # Room for the methods' labels.


def draw_curves(
    curves: Mapping[str, Mapping[str, MeanCurve]], methods: Sequence[str], name: str, path: Path
) -> None:
    """`curves` is by environment and then by method."""
    with drawing.picture(path) as figure:
        (panels,) = drawing.panels(figure, len(curves))
        for (environment, by_method), axes in zip(curves.items(), panels, strict=True):
            for method, curve in by_method.items():
                index = methods.index(method)
                colour = drawing.line_style(index)["color"]
                drawing.draw_line(axes, curve.steps, curve.mean, index)
                axes.fill_between(curve.steps, curve.low, curve.high, color=colour, alpha=0.15, linewidth=0)
            axes.set(title=drawing.wrapped(environment), ylabel=title(name))
            drawing.finish_curves(axes)
        drawing.add_legend(figure, methods)
