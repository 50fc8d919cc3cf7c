"""A study's TOML file, checked and laid out as one trial for each cell and seed."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from cig_robot.errors import InputError, suggestion
from cig_robot.settings import Settings
from cig_robot.settings.checked import Checked, Range
from cig_robot.settings.files import read_toml
from cig_robot.study.keys import fingerprint

SHIPPED = Path(__file__).parent / "definitions"


@dataclass(frozen=True, kw_only=True)
class Part(Checked):
    """The keys of one grid."""

    title: str = ""
    description: str = ""
    seeds: tuple[Annotated[int, Range(0, 2**32 - 1)], ...] = ()
    environments: tuple[object, ...] = ()
    bonuses: tuple[object, ...] = ()
    figures: tuple[str, ...] = ("coverage",)
    reference: str = ""
    mean: bool = True
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Definition(Part):
    """The file's keys. Each of its `parts` changes some of them, and so does `quick`."""

    keep_checkpoints: bool = False
    parts: tuple[dict[str, Any], ...] = ()
    quick: dict[str, Any] = field(default_factory=dict)


class Trial(NamedTuple):
    """One run of the grid. Trials with the same `key` are the same run, whatever their labels."""

    environment: str
    method: str
    settings: Settings
    key: str

    def __str__(self) -> str:
        return f"{self.environment}, {self.method}, seed {self.settings.seed}"


@dataclass(frozen=True)
class Grid:
    part: Part
    environments: list[str]
    methods: list[str]
    controls: dict[str, str]
    """For an environment, the one that it is compared with."""
    trials: list[Trial]


@dataclass(frozen=True)
class Study:
    path: Path
    name: str
    definition: Definition
    grids: list[Grid]
    trials: list[Trial]
    """The distinct runs. Seeds come outermost, so that a study that is stopped early is balanced."""


def read_study(source: str | Path, *, quick: bool = False) -> Study:
    """`source` is a TOML file, or the name of a shipped one."""
    path = _find(source)
    table = read_toml(path)
    with naming(str(path)):
        definition = Definition().changed(table)
        if quick and not definition.quick:
            raise InputError(
                "There is no [quick] table, which gives the seeds and settings of a rough version."
            )
        shared = Part(**{entry.name: getattr(definition, entry.name) for entry in dataclasses.fields(Part)})
        grids = []
        for number, changes in enumerate(definition.parts or [{}], 1):
            with naming(f"part {number}") if definition.parts else contextlib.nullcontext():
                part = shared.changed({"title": f"Part {number}", "description": "", **changes})
                grids.append(_lay_out(part.changed(definition.quick) if quick else part))

    by_turn = [(grid.part.seeds.index(trial.settings.seed), trial) for grid in grids for trial in grid.trials]
    distinct: dict[str, Trial] = {}
    for _, trial in sorted(by_turn, key=lambda pair: pair[0]):
        distinct.setdefault(trial.key, trial)
    return Study(path, path.stem + ("-quick" if quick else ""), definition, grids, list(distinct.values()))


def _lay_out(part: Part) -> Grid:
    environments = _read_axis("environments", part.environments, "env")
    methods = _read_axis("bonuses", part.bonuses, "bonus")
    controls = {label: entry.pop("control") for label, entry in environments.items() if "control" in entry}
    _check_list("seeds", part.seeds)
    _check_list("figures", part.figures)
    if part.reference:
        _check_label("reference", part.reference, methods)
    for label, control in controls.items():
        with naming(f"environments entry '{label}'"):
            _check_label("control", control, [other for other in environments if other != label])

    with naming("[settings]"):
        base = _changed(Settings(threads=1, eval_every=0), part.settings)
    cells = {}
    for environment, place in environments.items():
        with naming(f"environments entry '{environment}'"):
            placed = _changed(base, place)
        for method, changes in methods.items():
            with naming(f"bonuses entry '{method}'"):
                cells[environment, method] = _changed(placed, changes)

    trials = []
    for seed in part.seeds:
        for labels, settings in cells.items():
            seeded = settings.changed({"seed": seed})
            trials.append(Trial(*labels, seeded, fingerprint(seeded)))
    return Grid(part, list(environments), list(methods), controls, trials)


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Say where an input error arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _find(source: str | Path) -> Path:
    path = Path(source).expanduser()
    if path.is_file() or path.suffix == ".toml":
        return path
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.toml"))}
    if str(source) not in shipped:
        raise InputError(
            f"'{source}' is neither a TOML file nor a study that comes with cig-robot. "
            f"{suggestion(str(source), shipped)}"
        )
    return shipped[str(source)]


def _read_axis(axis: str, entries: Sequence[object], setting: str) -> dict[str, dict[str, Any]]:
    """Each entry's changes, by its label. A plain name is the value of `setting`."""
    labels, changes = [], []
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, str | dict):
            raise InputError(f"{axis} entry {number} must be a name or a table, not {entry!r}.")
        table = {"label": entry, setting: entry} if isinstance(entry, str) else dict(entry)
        label = table.pop("label", None)
        if not (isinstance(label, str) and label.strip() and label.isprintable()):
            raise InputError(f"{axis} entry {number} needs a 'label': one line of text.")
        labels.append(label)
        changes.append(table)
    _check_list(axis, labels)
    return dict(zip(labels, changes, strict=True))


def _check_list(name: str, values: Sequence[object]) -> None:
    if not values:
        raise InputError(f"'{name}' must list at least one entry, above any [table] of the file.")
    value, count = Counter(values).most_common(1)[0]
    if count > 1:
        raise InputError(f"'{name}' lists {value!r} more than once.")


def _check_label(name: str, label: object, labels: Iterable[str]) -> None:
    if label not in list(labels):
        raise InputError(f"Unknown {name} {label!r}. {suggestion(str(label), labels)}")


def _changed(settings: Settings, changes: dict[str, Any]) -> Settings:
    if "seed" in changes:
        raise InputError("'seed' cannot be set here. List the study's 'seeds' instead.")
    return settings.changed(changes)
