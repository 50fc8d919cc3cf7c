"""The kinds of noise, by name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal

from cig_envs.checks import known_settings
from cig_envs.noise.base import Host, Noise
from cig_envs.noise.sensors import Sensors
from cig_envs.noise.televisions import Remote, Television

Kind = Literal["television", "remote", "sensors"]

_KINDS: dict[Kind, Callable[..., Noise]] = {"television": Television, "remote": Remote, "sensors": Sensors}


def make_noise(kind: Kind, host: Host, options: Mapping[str, Any]) -> Noise:
    if kind not in _KINDS:
        raise ValueError(f"unknown kind of noise {kind!r}; choose from {', '.join(_KINDS)}")
    _, *known = inspect.signature(_KINDS[kind]).parameters
    known_settings(f"{kind} noise", options, known)
    return _KINDS[kind](host, **options)
