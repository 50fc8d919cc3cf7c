"""The results as Markdown tables and as a plot."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from kernel_sweep.measure import Result
from reporting import table

AXIS_LABELS = {"members": "K", "channels": "D", "rows": "B"}


def speedup(result: Result, peer: str) -> float:
    return result.microseconds[peer] / result.microseconds["kernel"]


def markdown(results: Sequence[Result]) -> str:
    worst = min(results, key=lambda result: speedup(result, "eager"))
    verdict = (
        f"The least gain on eager is {speedup(worst, 'eager'):.1f}: `{worst.estimator}` at {worst.case}."
    )
    return "\n\n".join(filter(None, [_against_compile(results), _against_eager(results), verdict]))


def _against_compile(results: Sequence[Result]) -> str:
    rows = [
        [
            str(result.case),
            f"`{result.estimator}`",
            f"{result.microseconds['kernel']:,.0f}",
            f"{speedup(result, 'eager'):.1f}",
            f"{speedup(result, 'compiled'):.1f}",
            f"{speedup(result, 'floor'):.0%}",
        ]
        for result in results
        if result.case.compiled
    ]
    figures = ["Microseconds", "Times as fast as eager", "As `torch.compile`", "Share of read bandwidth"]
    return table(["K × B × D", "Estimator", *figures], rows)


def _against_eager(results: Sequence[Result]) -> str:
    others = [result for result in results if not result.case.compiled]
    rows = [
        [str(case), *(f"{one.microseconds['kernel']:,.0f} ({speedup(one, 'eager'):.1f})" for one in group)]
        for case, group in itertools.groupby(others, key=lambda result: result.case)
    ]
    figures = [f"`{name}`: µs (times eager)" for name in _estimators(others)]
    return table(["K × B × D", *figures], rows) if rows else ""


def _estimators(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(result.estimator for result in results))


def plot(results: Sequence[Result], title: str, path: Path) -> None:
    """A panel for each size that is swept, with the time to read the input as the floor."""
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, len(AXIS_LABELS))
    for panel, (field, label) in zip(panels, AXIS_LABELS.items(), strict=True):
        swept = [result for result in results if result.case.sweep == field]
        for index, estimator in enumerate(_estimators(swept)):
            points = [result for result in swept if result.estimator == estimator]
            sizes = [getattr(point.case, field) for point in points]
            for name, style in [("kernel", "o-"), ("eager", "x--")]:
                times = [point.microseconds[name] for point in points]
                panel.loglog(sizes, times, style, color=f"C{index}", label=f"{estimator}, {name}")
        panel.loglog(sizes, [point.microseconds["floor"] for point in points], "k:", label="bandwidth floor")
        fixed = (
            f"{AXIS_LABELS[name]} = {getattr(swept[0].case, name):,}" for name in AXIS_LABELS if name != field
        )
        panel.set_xticks(sizes, [f"{size:,}" for size in sizes], rotation=60)
        panel.set_xticks([], minor=True)
        panel.set(xlabel=label, title=", ".join(fixed))
    panels[0].set_ylabel("microseconds a call")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)
