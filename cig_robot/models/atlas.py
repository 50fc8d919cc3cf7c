"""A fixed number of places, spread evenly over everything seen, with their visits and the routes between."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cig_robot.models.distinct import on_distinct_rows
from cig_robot.models.grain import Grain
from cig_robot.models.neighbours import Neighbours
from cig_robot.models.randomness import Randomness
from cig_robot.models.ring import Ring
from cig_robot.models.routes import STEP_COST, Routes

# Turns raw observations into columns of unit spread, and for each row a blur: how far it may be off.
Metric = Callable[[Tensor], tuple[Tensor, Tensor]]

# Wider observations are projected at random, which keeps their distances.
MAX_FEATURES = 64
# Observations closer than this are always one place.
MIN_REACH = 0.05
# A newcomer must be this much lonelier than the place that it replaces, or equals would swap for ever.
MARGIN = 1.2
# Beyond a place's reach, its visits count for less by this power of the distance.
FALLOFF = 8
# With discrete actions, a visit wears a place out by this much, beyond what its least tried action does.
WEAR = 0.05


class Reading(NamedTuple):
    """What the atlas says of each step."""

    rarity: Tensor  # (1 + visits)^−½ where it ends
    prospect: Tensor  # the best worth on any route from there, discounted
    progress: Tensor  # from −1, away from that, to 1, towards it


class Atlas(nn.Module):
    """Readings change only on `refresh`. The places are raw observations, since the metric drifts."""

    places: Tensor
    # An empty slot has no visits.
    visits: Tensor
    # For each place, how often each discrete action has been taken there, and then how often any has.
    tries: Tensor
    settled_visits: Tensor
    log_prospects: Tensor
    blurs: Tensor
    reach: Tensor
    projection: Tensor | None

    def __init__(self, capacity: int, size: int, choices: int = 0) -> None:
        super().__init__()
        self._widths = [size, size, choices]
        self.register_buffer("places", torch.zeros(capacity, size))
        self.register_buffer("tries", torch.zeros(capacity, choices + 1))
        for name in ("visits", "settled_visits", "log_prospects", "blurs"):
            self.register_buffer(name, torch.zeros(capacity))
        self.register_buffer("reach", torch.tensor(MIN_REACH))
        self.grain = Grain(capacity)
        wide = size > MAX_FEATURES
        self.register_buffer(
            "projection", torch.randn(size, MAX_FEATURES) / MAX_FEATURES**0.5 if wide else None
        )
        self.index = Neighbours(capacity, min(size, MAX_FEATURES), rank=1)
        self.routes = Routes(capacity)
        # Steps with an end out of every place's reach, which wait for the next refresh.
        self.strays = Ring(capacity // 4, sum(self._widths))

    def forward(
        self,
        obs: Tensor,
        next_obs: Tensor,
        metric: Metric,
        counted: Tensor | None,
        chosen: Tensor | None = None,
    ) -> Reading:
        """Read `[rows, size]` steps, and remember those `counted`. `chosen` has their discrete actions."""
        chosen = obs[:, :0] if chosen is None else chosen
        place, distance, unforgiven, points = self._locate_ends(torch.stack([obs, next_obs]), metric)
        if counted is not None:
            if chosen.shape[1]:  # Only discrete actions repeat a state.
                length = (points[1, :, :-1] - points[0, :, :-1]).norm(dim=-1)
                self.grain.add(length, unforgiven[1], points[1, :, -1], counted)
            known = distance.amax(0) <= self.reach
            self._count(place, chosen, counted & known)
            self.strays.add(torch.cat([obs, next_obs, chosen], 1), counted & ~known)
        visits = self.settled_visits[place] * (self.reach / distance).clamp(max=1) ** FALLOFF
        log_rarity = _log_rarity(visits)
        before, after = torch.maximum(self.log_prospects[place], log_rarity)
        return Reading(log_rarity[1].exp(), after.exp(), ((after - before) / STEP_COST).clamp(-1, 1))

    def refresh(self, metric: Metric, random: Randomness) -> None:
        """Make room for the strays where places crowd, and work out the prospects again."""
        least = self.grain().clamp_(min=MIN_REACH)
        *both, chosen = self.strays.rows[:-1].split(self._widths, 1)
        ends = torch.stack(both)
        waiting = torch.arange(ends.shape[1], device=ends.device) < self.strays.held()
        points, arrivals = self._features(self.places, metric), self._features(ends[1], metric)

        loneliness, newcomers = self._loneliness(points, arrivals, waiting).sort(descending=True)
        slots, heirs, gaps = self._most_crowded(points, least, random)
        self.reach.copy_((MARGIN * gaps[len(gaps) // 16]).clamp(min=least))
        taken = loneliness > (MARGIN * gaps).clamp(min=least)
        self._merge(slots, heirs, taken | (gaps < least))
        for store, rows in ((self.places, ends[1]), (points, arrivals)):
            store[slots] = torch.where(taken[:, None], rows[newcomers], store[slots])
        self._hold(points, (self.visits > 0).index_put_((slots,), taken, accumulate=True))
        self._count(self._locate_ends(ends, metric)[0], chosen, waiting)
        self.strays.clear()

        self.settled_visits.copy_(self.visits)
        worth = torch.where(self.visits > 0, _log_rarity(self._wear()), -torch.finfo(points.dtype).max)
        self.log_prospects.copy_(self.routes.prospects(worth, self.visits))

    def _wear(self) -> Tensor:
        """A dead end is rare too. What tells a frontier from it is an action still to be tried.

        Where episodes end nothing can be tried, so an arrival that leads to no action counts in full.
        """
        choices = self._widths[-1]
        if not choices:
            return self.visits
        endings = (self.visits - self.tries[:, -1]).relu_()
        return choices * self.tries.amin(1) + WEAR * self.visits + endings

    def _features(self, obs: Tensor, metric: Metric) -> Tensor:
        """Coordinates, and the blur as a last column."""
        columns, blur = metric(obs)
        return torch.cat(
            [columns if self.projection is None else columns @ self.projection, blur[..., None]], -1
        )

    def _hold(self, points: Tensor, present: Tensor) -> None:
        self.index.hold(points[:, :-1], present)
        self.blurs.copy_(points[:, -1])

    def _locate(self, features: Tensor) -> tuple[Tensor, ...]:
        """The nearest place to each row, and its distance less the blur and whole, infinite if there is none.

        Only the blur that both have is forgiven, or a noisy place would pass for a quiet one far away.
        """
        place, distance = (found.flatten() for found in self.index.nearest(features[:, :-1]))
        return place, (distance - features[:, -1].minimum(self.blurs[place])).relu_(), distance

    def _locate_ends(self, ends: Tensor, metric: Metric) -> list[Tensor]:
        """`_locate`, and then the features, of the `[2, rows, size]` observations around steps."""

        def locate(obs: Tensor) -> tuple[Tensor, ...]:
            features = self._features(obs, metric)
            return *self._locate(features), features

        return [found.unflatten(0, (2, -1)) for found in on_distinct_rows(locate, ends.flatten(0, 1))]

    def _count(self, place: Tensor, chosen: Tensor, counted: Tensor) -> None:
        self.tries.index_add_(0, place[0], nn.functional.pad(chosen, (0, 1), value=1) * counted[:, None])
        self.visits.index_add_(0, place[1], counted.float())
        self.routes.add(place[0], place[1], counted.float())

    def _loneliness(self, points: Tensor, arrivals: Tensor, waiting: Tensor) -> Tensor:
        """Each stray's distance from the places and from the strays before it."""
        self._hold(points, self.visits > 0)
        if waiting.is_cpu:  # Only there is the count free to read.
            arrivals = arrivals[: max(int(waiting.sum()), 1)]
        precise = arrivals[:, :-1].double()
        apart = torch.cdist(precise, precise).float() - arrivals[:, -1:].minimum(arrivals[:, -1])
        apart += torch.full_like(apart, torch.inf).triu_()
        loneliness = torch.minimum(self._locate(arrivals)[1], apart.amin(1))
        return torch.where(waiting, nn.functional.pad(loneliness, (0, len(waiting) - len(arrivals))), 0)

    def _most_crowded(
        self, points: Tensor, least: Tensor, random: Randomness
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A quarter of the slots, cheapest to give up first, each with its nearest other place and the gap.

        They are drawn at random, after the empty ones and those that a change of metric has made twins.
        """
        capacity, empty = len(points), self.visits == 0
        # Twins are neighbours along any line, which spares a search among all pairs.
        along = points[:, :-1] @ torch.linspace(1, 2, points.shape[1] - 1, device=points.device)
        line = along.masked_fill_(empty, torch.inf).argsort()
        near = points[line, :-1].diff(dim=0).norm(dim=1) < least + points[line[1:], -1]
        twin = torch.zeros_like(empty).index_put_((line[1:],), near)
        # The last few are hidden among other places on that line, so some are always tried at random.
        draw = random.uniform(capacity)
        slots = (draw + torch.where(empty, 1, 2 * (twin | (draw > 15 / 16)))).topk(capacity // 4).indices
        self._hold(points, (~empty).index_fill_(0, slots, False))
        heirs, gaps, _ = on_distinct_rows(self._locate, points[slots])
        gaps, order = torch.where(empty[slots], 0, gaps).sort(stable=True)
        return slots[order], heirs[order], gaps

    def _merge(self, slots: Tensor, heirs: Tensor, leaving: Tensor) -> None:
        visits = self.visits[slots] * leaving
        self.visits.index_add_(0, slots, -visits).index_add_(0, heirs, visits)
        tries = self.tries[slots] * leaving[:, None]
        self.tries.index_add_(0, slots, -tries).index_add_(0, heirs, tries)
        self.routes.merge(slots, torch.where(visits > 0, heirs, slots))


def _log_rarity(visits: Tensor) -> Tensor:
    return -0.5 * visits.log1p()
