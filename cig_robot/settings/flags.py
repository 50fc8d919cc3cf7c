"""Command-line flags for typed settings."""

import contextlib
import dataclasses
import io
import re
import tomllib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from cig_robot.errors import InputError, nearest

T = TypeVar("T")


def parse_flags(kind: type[T], arguments: Sequence[str], prog: str, default: T | None = None) -> T:
    registry = ConstructorRegistry()
    registry.primitive_rule(_rule)
    remedy = f"See {prog} --help."
    with contextlib.nullcontext() if {"-h", "--help"} & set(arguments) else _short_errors(remedy):
        command, unknown = tyro.cli(
            kind,
            args=arguments,
            prog=prog,
            default=tyro.MISSING_NONPROP if default is None else default,
            registry=registry,
            return_unknown_args=True,
        )
    if not unknown:
        return command
    if not unknown[0].startswith("-"):
        raise InputError(f"No flag takes '{unknown[0]}'. {remedy}")
    flag = unknown[0].partition("=")[0]
    raise InputError(f"Unknown flag {flag}. {nearest(flag, _flags(command)) or remedy}")


@contextlib.contextmanager
def _short_errors(remedy: str) -> Iterator[None]:
    """tyro prints a title, the cause and then pieces of its help, and exits. Keep the cause."""
    printed = io.StringIO()
    try:
        # With no terminal as its output, it draws no box and uses no colour.
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            yield
    except SystemExit:
        _title, cause, *_ = re.split(r"\n\s*-{3,}\s*\n", printed.getvalue())
        raise InputError(f"{' '.join(cause.split()).removesuffix('.')}.\n{remedy}") from None


def _flags(command: Any, prefix: str = "--") -> Iterator[str]:
    """A command's `settings` take no prefix."""
    for name, value in vars(command).items():
        flag = prefix + name.replace("_", "-")
        if dataclasses.is_dataclass(value):
            yield from _flags(value, prefix if name == "settings" else f"{flag}.")
        else:
            yield flag


def _rule(info: PrimitiveTypeInfo) -> PrimitiveConstructorSpec[Any] | None:
    if info.type is int:
        return PrimitiveConstructorSpec(
            nargs=1,
            metavar="INT",
            instance_from_str=lambda words: _whole_number(words[0]),
            is_instance=lambda value: isinstance(value, int),
            str_from_instance=lambda value: [str(value)],
        )
    if info.type == dict[str, Any]:
        return PrimitiveConstructorSpec(
            nargs="*",
            metavar="[NAME=VALUE ...]",
            instance_from_str=lambda words: dict(map(_keyword, words)),
            is_instance=lambda value: isinstance(value, dict),
            str_from_instance=lambda table: [f"{name}={value}" for name, value in table.items()],
        )
    return None


def _whole_number(word: str) -> int:
    """Also takes 1e6 and 1_000_000."""
    with contextlib.suppress(ValueError):
        if float(word).is_integer():
            return int(float(word))
    raise ValueError(f"'{word}' is not a whole number, such as 1000, 1_000 or 1e3")


def _keyword(word: str) -> tuple[str, Any]:
    """The value is read as TOML, or else is text."""
    name, equals, text = word.partition("=")
    if not equals or not name:
        raise ValueError(f"expected NAME=VALUE, not {word}")
    if text in ("True", "False"):
        text = text.lower()
    try:
        return name, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return name, text
