"""A study's TOML file, checked and laid out as one trial for each cell and seed."""

import contextlib
import dataclasses
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from cig_robot.errors import InputError, suggestion
from cig_robot.settings import MACHINE_SETTINGS, Settings
from cig_robot.settings.checked import Checked, Range
from cig_robot.settings.files import read_toml
from cig_robot.settings.run import BONUS_TABLES

SHIPPED = Path(__file__).parent / "definitions"


@dataclass(frozen=True, kw_only=True)
class Definition(Checked):
    """The file's keys."""

    description: str = ""
    seeds: tuple[Annotated[int, Range(0, 2**32 - 1)], ...] = ()
    environments: tuple[object, ...] = ()
    bonuses: tuple[object, ...] = ()
    figures: tuple[str, ...] = ("coverage",)
    reference: str = ""
    keep_checkpoints: bool = False
    settings: dict[str, Any] = field(default_factory=dict)


class Trial(NamedTuple):
    """One run of the grid. Trials with the same `key` are the same run, whatever their labels."""

    environment: str
    method: str
    settings: Settings
    key: str

    def __str__(self) -> str:
        return f"{self.environment}, {self.method}, seed {self.settings.seed}"


@dataclass(frozen=True)
class Study:
    path: Path
    definition: Definition
    environments: list[str]
    methods: list[str]
    controls: dict[str, str]
    """For an environment, the one that it is compared with."""
    trials: list[Trial]
    """Seeds come outermost, so that a study that is stopped early is balanced."""

    @property
    def name(self) -> str:
        return self.path.stem


def read_study(source: str | Path) -> Study:
    """`source` is a TOML file, or the name of a shipped one."""
    path = _find(source)
    table = read_toml(path)
    with naming(str(path)):
        definition = Definition().changed(table)
        environments = _read_axis("environments", definition.environments, "env")
        methods = _read_axis("bonuses", definition.bonuses, "bonus")
        controls = {
            label: entry.pop("control") for label, entry in environments.items() if "control" in entry
        }
        _check_list("seeds", definition.seeds)
        _check_list("figures", definition.figures)
        if definition.reference:
            _check_label("reference", definition.reference, methods)
        for label, control in controls.items():
            with naming(f"environments entry '{label}'"):
                _check_label("control", control, [other for other in environments if other != label])

        with naming("[settings]"):
            base = _changed(Settings(threads=1, eval_every=0), definition.settings)
        cells = {}
        for environment, place in environments.items():
            with naming(f"environments entry '{environment}'"):
                placed = _changed(base, place)
            for method, changes in methods.items():
                with naming(f"bonuses entry '{method}'"):
                    cells[environment, method] = _changed(placed, changes)

    trials = []
    for seed in definition.seeds:
        for labels, settings in cells.items():
            seeded = settings.changed({"seed": seed})
            trials.append(Trial(*labels, seeded, fingerprint(seeded)))
    return Study(path, definition, list(environments), list(methods), controls, trials)


def fingerprint(settings: Settings) -> str:
    """A short name for the settings that affect a run, defaults included."""
    table = _in_effect(settings)
    unused = {*MACHINE_SETTINGS, *BONUS_TABLES.values()} - {BONUS_TABLES[settings.bonus]}
    if settings.bonus_settings is None:
        unused |= {"scale", "half_life"}
    if settings.noise == "none":
        unused.add("noise_kwargs")
    if not settings.epsilon:
        table["policy"].pop("epsilon", None)
    used = {name: value for name, value in table.items() if name not in unused}
    return hashlib.sha256(json.dumps(used, sort_keys=True, default=str).encode()).hexdigest()[:12]


def _in_effect(settings: Checked) -> dict[str, Any]:
    """Settings that are off or empty are left out, so that a release may add one and keep old records."""
    values = {entry.name: getattr(settings, entry.name) for entry in dataclasses.fields(settings)}
    values |= {name: _in_effect(value) for name, value in values.items() if isinstance(value, Checked)}
    return {name: value for name, value in values.items() if value}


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
