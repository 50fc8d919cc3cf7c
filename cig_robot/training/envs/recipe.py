"""Making one Gymnasium environment from an id or a function, with short errors for bad input."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import (
    EnvSpec,
    find_highest_version,
    get_env_id,
    load_env_creator,
    parse_env_id,
)
from gymnasium.vector import VectorEnv

from cig_robot.errors import nearest
from cig_robot.training.envs import packages
from cig_robot.training.envs.memory import MemoryWatch

AnyEnv = gym.Env[Any, Any] | VectorEnv
# Among thousands of ids, something is always a little alike.
_LIKENESS = 0.7


@dataclass(frozen=True)
class Recipe:
    """Everything that a process needs to make a world. With `render`, world 0 can be drawn."""

    source: str | Callable[..., AnyEnv]
    kwargs: Mapping[str, Any]
    num_envs: int
    render: bool

    def __call__(self, world: int) -> Any:
        spec = find_spec(self.source) if isinstance(self.source, str) else None
        kwargs = dict(self.kwargs)
        if self.render and world == 0:
            packages.render_without_a_screen()
            if isinstance(self.source, str) or _takes_render_mode(self.source):
                kwargs["render_mode"] = "rgb_array"
        try:
            env = self._make_mended(spec, kwargs)
        except (gym.error.Error, ImportError) as error:
            raise ValueError(f"cannot make {self._name}: {_first_line(error)}") from error
        except (TypeError, ValueError, LookupError, AssertionError, OSError) as error:
            if not kwargs:
                raise
            raise ValueError(self._rejection(error, spec, kwargs)) from error
        if not isinstance(env, gym.Env | VectorEnv):
            raise ValueError(f"{self._name} returned a {type(env).__name__}, not a Gymnasium environment")
        self._memory.note_world()
        return env

    @cached_property
    def _memory(self) -> MemoryWatch:
        return MemoryWatch(self.num_envs)

    @property
    def _name(self) -> str:
        return (
            self.source if isinstance(self.source, str) else getattr(self.source, "__name__", "the function")
        )

    def _make_mended(self, spec: EnvSpec | None, kwargs: dict[str, Any]) -> AnyEnv:
        # MuJoCo logs while it compiles a model, so it must be imported and mended before then.
        if spec is None:
            packages.import_module("mujoco")
        else:
            _creator(spec)
        packages.mend_imported_packages()
        try:
            return self._make(spec, kwargs)
        except AssertionError:
            # A function may import gymnasium-robotics itself, too late for the mend above.
            if not packages.mend_imported_packages():
                raise
            return self._make(spec, kwargs)

    def _make(self, spec: EnvSpec | None, kwargs: dict[str, Any]) -> AnyEnv:
        if callable(self.source):
            return self.source(**kwargs)
        assert spec is not None
        if spec.entry_point is None:
            return gym.make_vec(spec.id, self.num_envs, **kwargs)
        return gym.make(spec.id, **{"disable_env_checker": True, **kwargs})

    def _rejection(self, error: Exception, spec: EnvSpec | None, kwargs: dict[str, Any]) -> str:
        unexpected = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        if unexpected is None or unexpected[1] not in kwargs:
            given = ", ".join(f"{name}={value!r}" for name, value in kwargs.items())
            return f"{self._name} rejects {given}.\n{type(error).__name__}: {_first_line(error)}"
        known = _keywords(self.source) if spec is None else [*_keywords(_creator(spec)), "max_episode_steps"]
        remedy = nearest(unexpected[1], known, _LIKENESS) or f"It takes: {', '.join(known) or 'none'}."
        return f"{self._name} takes no keyword {unexpected[1]!r}. {remedy}"


def find_spec(env_id: str) -> EnvSpec:
    """The registration of `id` or `module:id`. Without a version, the newest is meant."""
    module, _, name = env_id.rpartition(":")
    if module:
        packages.import_module(module)
    if _registered(name) is None:
        packages.import_package_for(name)
    if (spec := _registered(name)) is not None:
        return spec
    if name.lower().endswith(".xml"):
        raise ValueError(f"unknown environment {name!r}. Give a MuJoCo scene with --mjcf.")
    packages.import_installed_packages()
    remedy = nearest(name, gym.registry, _LIKENESS) or "If a module registers it, write module:id."
    raise ValueError(f"unknown environment {name!r}. {remedy}")


def _registered(name: str) -> EnvSpec | None:
    if name in gym.registry:
        return gym.registry[name]
    with suppress(gym.error.Error):  # A malformed id is just another unknown one.
        namespace, stem, version = parse_env_id(name)
        if version is None:
            return gym.registry.get(get_env_id(namespace, stem, find_highest_version(namespace, stem)))
    return None


def _creator(spec: EnvSpec) -> Any:
    creator = spec.entry_point or spec.vector_entry_point
    return load_env_creator(creator) if isinstance(creator, str) else creator


def _keywords(creator: Any) -> list[str]:
    """The named parameters of a function, or of a class and the bases that it passes keywords on to."""
    names: list[str] = []
    for function in creator.__mro__ if inspect.isclass(creator) else [creator]:
        parameters = inspect.signature(function).parameters.values()
        names += [
            each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ]
        if all(each.kind != each.VAR_KEYWORD for each in parameters):
            break
    return list(dict.fromkeys(names))


def _takes_render_mode(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(each.name == "render_mode" or each.kind == each.VAR_KEYWORD for each in parameters)


def _first_line(error: Exception) -> str:
    # Gymnasium appends every keyword, defaults included, to a TypeError.
    return str(error).split("\n")[0].split(" was raised from the environment creator")[0]
