"""What a bonus sees of an observation, and which part of that it is curious about."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from cig_robot.bonuses.selection import selected_values
from cig_robot.errors import InputError
from cig_robot.models.images import ImageEncoder
from cig_robot.models.statistics import usable_rows
from cig_robot.settings.selectors import Select
from cig_robot.spaces import Choices, Image, ObservationColumns, as_tensor

# From a batch of raw observations to `[rows, features]`.
Encoder = Callable[[Any], Any]

IMAGE_FEATURES = 64
# Pixels become floats this many at a time, never a whole rollout at once.
CHUNK_COLUMNS = 2**22


class View(nn.Module):
    """`size` columns for each observation. Encoders are frozen, so what a bonus has stored never goes stale.

    With `context`, the columns that `select` leaves out stay in view, for a model to predict from.
    `selected` then picks the `selected_size` that count, and `mask` is 1 for them and 0 for the rest.
    """

    mask: Tensor
    _kept: Tensor | None
    _selected: Tensor
    _context: Tensor

    def __init__(
        self,
        columns: ObservationColumns,
        select: Select | None,
        names: Sequence[str] | None,
        encoder: Encoder | None,
        *,
        context: bool,
    ) -> None:
        super().__init__()
        self._columns = columns
        self.encoder: _OwnEncoder | ImageEncoder | None = None
        if encoder is not None:
            if select is not None:
                raise InputError("Give select= or encoder=, not both. Let the encoder pick what it needs.")
            self.encoder = _OwnEncoder(encoder, columns)
        elif columns.images:
            # It has no biases, so this gain does what scaling the pixels would.
            self.encoder = ImageEncoder(columns, IMAGE_FEATURES, gain=1 / Image.BRIGHTEST)
        self.requires_grad_(False)

        mask = torch.ones((self.encoder or columns).size, dtype=torch.bool)
        if select is not None:
            mask = _column_mask(columns, selected_values(select, columns, names))
        kept = None if context or mask.all() else mask.nonzero()[:, 0]
        mask = mask if kept is None else mask[kept]
        self.size, self.selected_size = len(mask), int(mask.sum())
        self.register_buffer("mask", mask.float(), persistent=False)
        self.register_buffer("_kept", kept, persistent=False)
        self.register_buffer("_selected", mask.nonzero()[:, 0], persistent=False)
        self.register_buffer("_context", (~mask).nonzero()[:, 0], persistent=False)

    def encode(self, obs: Any) -> Tensor:
        """`[..., size]` from raw observations."""
        if self.encoder is None:
            rows = self._columns.encode(obs)
        else:
            batch, pieces = self._columns.in_pieces(obs, max(1, CHUNK_COLUMNS // self._columns.size))
            features = [self.encoder(piece) for piece in pieces] or [self.mask[:0]]
            rows = torch.cat(features).reshape(*batch, self.encoder.size)
        return rows if self._kept is None else rows[..., self._kept]

    def selected(self, rows: Tensor) -> Tensor:
        return rows if self.selected_size == self.size else rows[..., self._selected]

    def context(self, rows: Tensor) -> Tensor:
        return rows[..., self._context]


class _OwnEncoder(nn.Module):
    """A user's encoder, over columns. A module is copied, so that neither side's changes reach the other."""

    def __init__(self, encoder: Encoder, columns: ObservationColumns) -> None:
        super().__init__()
        if isinstance(encoder, type) or not callable(encoder):
            raise InputError(f"encoder must be an nn.Module or a function of observations, not {encoder!r}.")
        self._columns = columns
        if isinstance(encoder, nn.Module):
            encoder = copy.deepcopy(encoder).to(columns.device).eval()
        self.function = encoder
        self.size = self(torch.zeros(2, columns.size, device=columns.device)).shape[1]

    def train(self, mode: bool = True) -> Self:
        """Dropout and batch statistics stay off, whatever is asked of the bonus."""
        return self

    def forward(self, rows: Tensor) -> Tensor:
        """A faulty row reaches the encoder as zeros, and leaves as NaN, so that the bonus drops it."""
        usable = usable_rows(rows)[:, None]
        features = self.function(self._columns.decode(torch.where(usable, rows, 0)))
        shape = tuple(features.shape) if isinstance(features, Tensor | np.ndarray) else None
        if shape is None or len(shape) != 2 or shape[0] != len(rows) or shape[1] == 0:
            raise InputError(
                f"For {len(rows)} observations, the encoder must return an array of shape "
                f"({len(rows)}, features), not {type(features).__name__ if shape is None else shape}."
            )
        return torch.where(usable, as_tensor(features).to(rows), torch.nan)


def _column_mask(columns: ObservationColumns, chosen: np.ndarray) -> Tensor:
    """From flags for numbers to flags for columns: a category has several, and an image its features."""
    arrays = columns.arrays.values()
    masks = []
    for array, flags in zip(arrays, torch.from_numpy(chosen).split([a.count for a in arrays]), strict=True):
        if isinstance(array, Image):
            if flags.any() != flags.all():
                raise InputError(
                    f"'select' names part of the {array.label}, which is an image. "
                    "Select all of it, or crop it in an encoder of your own."
                )
            flags = flags[:IMAGE_FEATURES]
        masks.append(flags.repeat_interleave(array.options.cpu()) if isinstance(array, Choices) else flags)
    return torch.cat(masks)
