"""Command-line flags for typed settings."""

import tomllib
from collections.abc import Sequence
from typing import Any, TypeVar

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

T = TypeVar("T")


def parse_flags(kind: type[T], arguments: Sequence[str], prog: str, default: T | None = None) -> T:
    registry = ConstructorRegistry()
    registry.primitive_rule(_rule)
    return tyro.cli(
        kind,
        args=arguments,
        prog=prog,
        default=tyro.MISSING_NONPROP if default is None else default,
        registry=registry,
    )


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
    number = float(word)
    if not number.is_integer():
        raise ValueError(f"{word} is not a whole number")
    return int(number)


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
