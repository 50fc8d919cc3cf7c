"""The cig-robot command. Each subcommand imports what it needs late, so that help is instant."""

import argparse
import io
import json
import logging
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

import cig_robot
from cig_robot.errors import InputError, Stopped, TrainingError
from cig_robot.settings import Settings, read_run_settings, read_settings
from cig_robot.settings.files import starting_settings
from cig_robot.settings.flags import parse_flags


@dataclass(frozen=True)
class Train:
    """Train a policy. With no flags: RoboManip-v2 with CIG, on the best device present."""

    settings: Annotated[Settings, tyro.conf.arg(name="")]
    out: Path | None = None
    """A new folder for the run. By default, one under ./runs."""
    config: Path | None = None
    """A TOML file of settings, such as a run's config.toml. Flags override it."""
    resume: Path | None = None
    """A run folder to go on with. --steps is then the new total."""


@dataclass(frozen=True)
class Eval:
    """Play a run's policy, and print its figures as JSON."""

    run: tyro.conf.Positional[Path]
    """The run folder."""
    episodes: int = 20
    video: Path | None = None
    """An .mp4 file to film some of the episodes into."""
    deterministic: bool = False
    """Take the most likely actions instead of sampling them."""
    best: bool = False
    """Play the policy that did best in evaluations during training, instead of the last."""


@dataclass(frozen=True)
class Export:
    """Write a run's policy as ONNX, with its normaliser and action scaling inside."""

    run: tyro.conf.Positional[Path]
    """The run folder."""
    out: Path | None = None
    """The .onnx file to write. By default, one in the run's folder."""
    best: bool = False
    """Export the policy that did best in evaluations during training, instead of the last."""


@dataclass(frozen=True)
class Plot:
    """Draw runs' learning curves, coverage maps and CIG's three factors."""

    runs: tyro.conf.Positional[list[Path]]
    """Run folders."""
    out: Path | None = None
    """The picture to write."""


@dataclass(frozen=True)
class Study:
    """Run a grid of environments, bonuses and seeds, and report it with intervals."""

    definition: tyro.conf.Positional[str]
    """A TOML file, or the name of a study that comes with cig-robot."""
    out: Path | None = None
    """The study's folder. By default, studies/NAME."""
    jobs: int = 0
    """Runs at a time. 0 uses every core."""
    shard: str = "1/1"
    """I/N trains the I-th of N parts of the study. The parts may run at once, into one folder."""
    quick: bool = False
    """Run the rough version that the definition's [quick] table gives, by default into studies/NAME-quick."""
    report_only: bool = False
    """Write the report from the runs recorded so far, and train nothing."""


@dataclass(frozen=True)
class Info:
    """Show versions, the device, and which kernels this install runs."""


def _train(arguments: Sequence[str]) -> None:
    # The file that flags override must be read before they are.
    early = argparse.ArgumentParser(
        "cig-robot train", usage="%(prog)s [FLAGS]", add_help=False, allow_abbrev=False
    )
    sources = early.add_mutually_exclusive_group()
    sources.add_argument("--config", type=Path)
    sources.add_argument("--resume", type=Path)
    early.add_argument("--init-from", "--init_from")
    source, _ = early.parse_known_args(arguments)
    if source.resume:
        base = read_run_settings(source.resume.expanduser())
    elif source.config:
        base = read_settings(source.config.expanduser(), source.init_from)
    else:
        base = starting_settings(source.init_from)
    command = parse_flags(Train, arguments, "cig-robot train", default=Train(base))
    # Through `changed`, keyword flags add to the file's tables instead of replacing them.
    settings = base.changed(vars(command.settings))

    run = cig_robot.train(settings=settings, out=command.out, resume=command.resume)
    from cig_robot.models import ranks
    from cig_robot.training.summary import findings

    if ranks.index() > 0:
        return
    print(findings(run.summary))
    print(f"The run is in {run.path}")
    print(f"Watch it: cig-robot eval {shlex.join([str(run.path), '--video', str(run.path / 'policy.mp4')])}")


def _eval(arguments: Sequence[str]) -> None:
    command = parse_flags(Eval, arguments, "cig-robot eval")
    print(json.dumps(cig_robot.evaluate(**vars(command)), indent=2))


def _export(arguments: Sequence[str]) -> None:
    command = parse_flags(Export, arguments, "cig-robot export")
    print(cig_robot.export_policy(**vars(command)))


def _plot(arguments: Sequence[str]) -> None:
    command = parse_flags(Plot, arguments, "cig-robot plot")
    from cig_robot.study import plot_runs

    print(plot_runs(**vars(command)))


def _study(arguments: Sequence[str]) -> None:
    command = parse_flags(Study, arguments, "cig-robot study")
    from cig_robot.study import report_study, run_study

    if command.report_only:
        print(report_study(command.definition, command.out, quick=command.quick))
    else:
        print(
            run_study(
                command.definition, command.out, jobs=command.jobs, shard=command.shard, quick=command.quick
            )
        )


def _info(arguments: Sequence[str]) -> None:
    parse_flags(Info, arguments, "cig-robot info")
    from cig_robot.training.installation import describe_installation

    for name, value in describe_installation().items():
        print(f"{name + ':':<20}{value}")


_COMMANDS: dict[str, tuple[type, Callable[[Sequence[str]], None]]] = {
    "train": (Train, _train),
    "eval": (Eval, _eval),
    "export": (Export, _export),
    "plot": (Plot, _plot),
    "study": (Study, _study),
    "info": (Info, _info),
}


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # A pipe's encoding may lack a letter of a path or of the help.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser("cig-robot", description=cig_robot.__doc__)
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (kind, _) in _COMMANDS.items():
        choices.add_parser(name, help=kind.__doc__)
    _, run = _COMMANDS[parser.parse_args(arguments[:1] or ["--help"]).command]

    logging.basicConfig(format="%(message)s")
    logging.getLogger("cig_robot").setLevel(logging.INFO)
    try:
        run(arguments[1:])
    except (InputError, TrainingError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped.", file=sys.stderr)
        sys.exit(128 + (stop.signal_number if isinstance(stop, Stopped) else signal.SIGINT))
