"""What a seed decides: the cubes, where they start, the goal and the television."""

from dataclasses import dataclass

import numpy as np

from cig_envs.robomanip import arms

TASKS = ("push", "lift", "handover", "stack")
MAX_CUBES = 3
# How far a cube's start varies by episode, along x and along y.
JITTER = 0.01
TELEVISION_RADIUS = 0.1


@dataclass(frozen=True)
class Difficulty:
    distance: float  # along the table, from the first cube to the goal
    radius: float  # of the goal


DIFFICULTIES = {
    "easy": Difficulty(distance=0.12, radius=0.05),
    "medium": Difficulty(distance=0.2, radius=0.04),
    "hard": Difficulty(distance=0.24, radius=0.025),
}


@dataclass(frozen=True)
class Cube:
    half_size: float
    mass: float
    friction: float
    place: np.ndarray


@dataclass(frozen=True)
class Layout:
    """The task concerns the first cube, which starts in front of arm number `arm`."""

    task: str
    cubes: tuple[Cube, ...]
    arm: int
    goal: np.ndarray
    goal_radius: float
    television: np.ndarray


def generate_layout(rng: np.random.Generator, task: str, difficulty: Difficulty) -> Layout:
    arm = int(rng.integers(2))
    count = int(rng.integers(2, MAX_CUBES + 1))
    half_sizes = rng.uniform(0.014, 0.018, count)
    if task == "handover":
        start, goal = _beside(rng, arm), _beside(rng, 1 - arm)
    else:
        start, goal = _route(rng, arm, difficulty.distance)
    places = [start, goal] if task == "stack" else [start]
    while len(places) < count:
        place = _around(int(rng.integers(2)), rng.uniform(-0.9, 0.9), rng.uniform(0.14, 0.22))
        # The route is kept clear from a little behind the cube, where a push starts.
        route = start + np.linspace(-0.2, 1, 25)[:, None] * (goal - start)
        obstacles = places if task == "handover" else [*places, *route]
        if np.linalg.norm(np.array(obstacles) - place, axis=1).min() > 0.085:
            places.append(place)
    if task == "push":
        height: float = half_sizes[0]
    elif task == "stack":
        height = 2 * half_sizes[1] + half_sizes[0]
    else:
        height = rng.uniform(0.09, 0.12)
    cubes = tuple(
        Cube(half, rng.uniform(700, 1400) * (2 * half) ** 3, rng.uniform(0.5, 0.9), place)
        for half, place in zip(half_sizes.tolist(), places, strict=True)
    )
    # High and to one side, so that watching it and handling cubes exclude each other.
    television = np.append(_around(arm, rng.choice([-1.0, 1.0]), 0.2), 0.24)
    return Layout(task, cubes, arm, np.append(goal, height), difficulty.radius, television)


def _around(arm: int, yaw: float, distance: float) -> np.ndarray:
    bearing = arms.HEADING[arm] + yaw
    return np.array([arms.BASE_X[arm] + distance * np.cos(bearing), distance * np.sin(bearing)])


def _beside(rng: np.random.Generator, arm: int) -> np.ndarray:
    """A place that the other arm cannot reach."""
    return _around(arm, rng.choice([-1, 1]) * rng.uniform(1.25, 1.5), rng.uniform(0.16, 0.19))


def _route(rng: np.random.Generator, arm: int, distance: float) -> tuple[np.ndarray, np.ndarray]:
    """Two places `distance` apart, joined by a line that the arm can follow with its hand down."""
    near, far = rng.uniform(0.16, 0.19, 2)
    turn = np.arccos((near**2 + far**2 - distance**2) / (2 * near * far))
    side, yaw = rng.choice([-1, 1]), rng.uniform(-0.4, 0.1)
    return _around(arm, side * yaw, near), _around(arm, side * (yaw + turn), far)
