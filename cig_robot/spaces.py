"""Observations and actions to float32 columns and back, for the policy and the bonuses alike."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from cig_robot.errors import InputError

# A Gymnasium space, the shape of an unbounded array, or a dict of either.
SpaceLike = spaces.Space[Any] | int | tuple[int, ...] | Mapping[str, Any]
KeyPath = tuple[str | int, ...]

MAX_COLUMNS = 65_536
# Smaller arrays of bytes are grids of symbols, such as MiniGrid's, which are at most 25 wide.
MIN_IMAGE_SIDE = 28


def as_tensor(value: Any) -> Tensor:
    # Arrays are copied, because torch takes neither reversed nor read-only ones.
    return value.detach() if isinstance(value, Tensor) else torch.from_numpy(np.array(value))


def _as_space(space: SpaceLike) -> spaces.Space[Any]:
    if isinstance(space, spaces.Space):
        return space
    if isinstance(space, Mapping):
        return spaces.Dict({key: _as_space(entry) for key, entry in space.items()})
    shape = tuple(space) if isinstance(space, tuple | list) else (space,)
    if not all(isinstance(size, int | np.integer) and size > 0 for size in shape):
        raise InputError(f"Expected a Gymnasium space or a shape, not {space!r}.")
    return spaces.Box(-np.inf, np.inf, shape)


def _leaves(space: spaces.Space[Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, spaces.Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        entries = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, entry in entries:
            yield from _leaves(entry, (*path, key))
    else:
        yield path, space


def _label(role: str, path: KeyPath) -> str:
    return role + "".join(f"[{key!r}]" for key in path)


def _check_size(label: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The {label} takes {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


class _Array:
    """One array of a space: its values are columns as they stand."""

    def __init__(self, space: spaces.Space[Any], label: str, device: torch.device) -> None:
        self.label, self.device = label, device
        self.shape = tuple(space.shape or ())
        self.count = self.size = math.prod(self.shape)

    def encode(self, value: Any) -> Tensor:
        return self._flat(value, torch.float32)

    def decode(self, columns: Tensor) -> Tensor:
        return self.shaped(columns)

    def shaped(self, flat: Tensor) -> Tensor:
        return flat.reshape((*flat.shape[:-1], *self.shape))

    def batched(self, value: Any) -> tuple[torch.Size, Tensor]:
        """The shape of the batch, and the value as a tensor of its own type."""
        if isinstance(value, Mapping):
            raise InputError(f"The {self.label} is a dict, but its space is an array of shape {self.shape}.")
        tensor = as_tensor(value)
        batch_dims = tensor.ndim - len(self.shape)
        if batch_dims < 0 or tensor.shape[batch_dims:] != self.shape:
            raise InputError(
                f"The {self.label} has shape {tuple(tensor.shape)}, which should end in {self.shape}."
            )
        return tensor.shape[:batch_dims], tensor

    def _flat(self, value: Any, dtype: torch.dtype) -> Tensor:
        batch, tensor = self.batched(value)
        return tensor.to(self.device, dtype).reshape(*batch, self.count)


class Image(_Array):
    """Camera frames: height and width, with channels or stacked frames before them, after them, or both."""

    BRIGHTEST = 255

    def __init__(self, space: spaces.Box, label: str, device: torch.device) -> None:
        super().__init__(space, label, device)
        axis = _height_axis(self.shape)
        self.sides = self.shape[axis : axis + 2]
        self._before, self._after = math.prod(self.shape[:axis]), math.prod(self.shape[axis + 2 :])
        self.channels = self._before * self._after

    @classmethod
    def fits(cls, space: spaces.Box) -> bool:
        if space.dtype != np.uint8 or not 2 <= len(space.shape) <= 4:
            return False
        axis = _height_axis(space.shape)
        return min(space.shape[axis : axis + 2]) >= MIN_IMAGE_SIDE and space.high.max() == cls.BRIGHTEST

    def planes(self, columns: Tensor) -> Tensor:
        """`[rows, channels, height, width]` from `[..., size]`."""
        frames = columns.reshape(-1, self._before, *self.sides, self._after)
        # In memory the channels then come last, which convolutions are fastest with.
        return frames.movedim(1, 3).flatten(3).movedim(3, 1)


def _height_axis(shape: tuple[int, ...]) -> int:
    """Height and width are the two neighbouring axes with the largest area."""
    return max(range(len(shape) - 1), key=lambda axis: shape[axis] * shape[axis + 1])


class Choices(_Array):
    """An array of categories: each takes one column for each of its values."""

    def __init__(self, space: spaces.Space[Any], label: str, device: torch.device) -> None:
        super().__init__(space, label, device)
        options = getattr(space, "nvec", space.n if isinstance(space, spaces.Discrete) else 2)
        self.options, self.start = (
            torch.tensor(np.broadcast_to(value, self.shape).flatten(), dtype=torch.int64, device=device)
            for value in (options, getattr(space, "start", 0))
        )
        self.size = int(self.options.sum())
        _check_size(label, self.size)
        self._last = self.options.cumsum(0) - 1
        self._first = self._last + 1 - self.options
        self._owner = torch.repeat_interleave(self.options)
        self._value = torch.cat([torch.arange(n, device=device) for n in self.options.tolist()])

    def encode(self, value: Any) -> Tensor:
        """A value outside the space gives NaN, so its row is dropped like any other faulty one."""
        indices = self._flat(value, torch.float64) - self.start
        inside = ((indices >= 0) & (indices < self.options)).all(-1, keepdim=True)
        return torch.where(inside, self.one_hot(indices), math.nan)

    def one_hot(self, indices: Tensor) -> Tensor:
        return (indices.index_select(-1, self._owner) == self._value).float()

    def decode(self, columns: Tensor) -> Tensor:
        # Differences of a running sum, since ONNX runtimes do not all add up a scatter's repeated indices.
        totals = (columns.long() * self._value).cumsum(-1)
        chosen = totals.index_select(-1, self._last) - totals.index_select(-1, self._first)
        return self.shaped(chosen + self.start)


class ObservationColumns:
    """Lays the arrays of an observation side by side. Text is left out, and listed in `skipped`."""

    def __init__(self, space: SpaceLike, device: torch.device) -> None:
        self.device = device
        self.skipped: list[str] = []
        self.arrays: dict[KeyPath, _Array] = {}
        for path, leaf in _leaves(_as_space(space)):
            label = _label("observation", path)
            if isinstance(leaf, spaces.Box) and Image.fits(leaf):
                self.arrays[path] = Image(leaf, label, device)
            elif isinstance(leaf, spaces.Box | spaces.MultiBinary):
                self.arrays[path] = _Array(leaf, label, device)
            elif isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                self.arrays[path] = Choices(leaf, label, device)
            elif leaf.dtype is not None and leaf.dtype.kind == "U":
                self.skipped.append(label)
            else:
                raise InputError(
                    f"The {label} is a {type(leaf).__name__} space. "
                    "Use Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
                )
        self._sizes = [array.size for array in self.arrays.values()]
        self.size = sum(self._sizes)
        if self.size == 0:
            raise InputError(f"The observation space {space} holds no numbers to learn from.")
        self.count = sum(array.count for array in self.arrays.values())
        self.images = [array for array in self.arrays.values() if isinstance(array, Image)]
        _check_size("observation", self.size - sum(image.size for image in self.images))

    def encode(self, obs: Any) -> Tensor:
        """`[..., size]` from tensors or NumPy arrays, nested like the space."""
        return self._join(self._entries(obs))

    def in_pieces(self, obs: Any, rows: int) -> tuple[torch.Size, Iterator[Tensor]]:
        """The shape of the batch, and its columns, encoded `rows` at a time."""
        batches, entries = set(), []
        for array, value in zip(self.arrays.values(), self._entries(obs), strict=True):
            batch, tensor = array.batched(value)
            batches.add(batch)
            entries.append(tensor.reshape(batch.numel(), *array.shape))
        if len(batches) > 1:
            raise InputError(
                f"The observation's entries differ in their batch: {sorted(map(tuple, batches))}."
            )
        starts = range(0, batch.numel(), rows)
        return batch, (self._join([entry[start : start + rows] for entry in entries]) for start in starts)

    def _entries(self, obs: Any) -> list[Any]:
        entries = []
        for path, array in self.arrays.items():
            value = obs
            try:
                for key in path:
                    value = value[key]
            except (KeyError, IndexError, TypeError):
                raise InputError(f"The {array.label} is missing.") from None
            entries.append(value)
        return entries

    def _join(self, entries: list[Any]) -> Tensor:
        parts = [array.encode(value) for array, value in zip(self.arrays.values(), entries, strict=True)]
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)

    def decode(self, columns: Tensor) -> Any:
        """Tensors nested like the space, with a Tuple as a dict keyed by position."""
        parts = zip(self.arrays.values(), columns.split(self._sizes, -1), strict=True)
        return self._nest([array.decode(part) for array, part in parts])

    def value_names(self) -> list[str]:
        """A name for each number of the observation, in order. A category is one number here."""
        return [
            array.label + (str(list(index)) if index else "")
            for array in self.arrays.values()
            for index in np.ndindex(array.shape)
        ]

    def from_values(self, values: Tensor) -> Any:
        """The observation whose numbers lie side by side in `values`, in the order of `value_names`."""
        arrays = self.arrays.values()
        parts = zip(arrays, values.split([array.count for array in arrays], -1), strict=True)
        return self._nest([array.shaped(part) for array, part in parts])

    def _nest(self, parts: list[Tensor]) -> Any:
        root: dict[Any, Any] = {}
        for path, part in zip(self.arrays, parts, strict=True):
            node, (*parents, last) = root, ("obs", *path)
            for key in parents:
                node = node.setdefault(key, {})
            node[last] = part
        return root["obs"]


class Levers(_Array):
    """Continuous actions: a column runs from −1 to 1 where the space has both bounds."""

    def __init__(self, space: spaces.Box, device: torch.device) -> None:
        super().__init__(space, "action", device)
        self._low, self._high = (
            torch.tensor(bound.flatten().astype(np.float32), device=device)
            for bound in (space.low, space.high)
        )
        # Some environments write "no bound" as the largest float.
        self.bounded = (self._high - self._low) < 1e30
        middle = torch.zeros_like(self._low).clamp(self._low + 1, self._high - 1)
        self._centre = torch.where(self.bounded, (self._high + self._low) / 2, middle)
        self._reach = torch.where(self.bounded, (self._high - self._low) / 2, 1).clamp(min=1e-30)
        self._whole = np.issubdtype(space.dtype, np.integer)

    def encode(self, value: Any) -> Tensor:
        """The action that the environment really takes: clipped to its bounds."""
        return (super().encode(value).clamp(self._low, self._high) - self._centre) / self._reach

    def decode(self, columns: Tensor) -> Tensor:
        action = torch.addcmul(self._centre, columns, self._reach).clamp(self._low, self._high)
        return self.shaped(action.round() if self._whole else action)


ActionColumns = Levers | Choices


def action_array(action: Tensor, space: spaces.Space[Any]) -> np.ndarray:
    """Decoded actions as a Gymnasium environment takes them."""
    array = action.numpy(force=True).astype(space.dtype)
    # A float32 bound can lie just outside a float64 one.
    return array.clip(space.low, space.high) if isinstance(space, spaces.Box) else array


def action_columns(space: SpaceLike, device: torch.device) -> ActionColumns:
    space = _as_space(space)
    if isinstance(space, spaces.Box):
        return Levers(space, device)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return Choices(space, "action", device)
    raise InputError(
        f"The action is a {type(space).__name__} space. Use Box, Discrete, MultiDiscrete or MultiBinary."
    )
