"""The records that belong to a grid as it is now defined, by environment and method."""

from collections import defaultdict
from collections.abc import Mapping

from cig_robot.study.definition import Grid
from cig_robot.study.estimates import MeanCurve, mean_curve
from cig_robot.study.figures import display_scale
from cig_robot.study.records import Record


class Results:
    """Figures come in the units that are shown: shares are percentages."""

    def __init__(self, grid: Grid, records: Mapping[str, Record]) -> None:
        self.grid = grid
        self._cells: dict[tuple[str, str], list[Record]] = defaultdict(list)
        for trial in grid.trials:
            if trial.key in records:
                self._cells[trial.environment, trial.method].append(records[trial.key])

    def final(self, figure: str, environment: str, method: str) -> dict[int, float]:
        """By seed."""
        return {
            record.seed: record.final[figure] * display_scale(figure)
            for record in self._cells[environment, method]
            if figure in record.final
        }

    def curve(self, figure: str, environment: str, method: str) -> MeanCurve | None:
        curves = [record.curve(figure) for record in self._cells[environment, method]]
        scale = display_scale(figure)
        return mean_curve([(steps, [value * scale for value in values]) for steps, values in curves])

    def environments_with(self, figure: str) -> list[str]:
        return [
            environment
            for environment in self.grid.environments
            if any(self.final(figure, environment, method) for method in self.grid.methods)
        ]
