"""The two arms' dimensions and kinematics, in metres and radians.

Each arm turns about the vertical, pitches at shoulder, elbow and wrist, rolls its hand, and slides one
jaw towards a fixed finger. With every joint at zero it points straight up. Tensors end in
`[2 arms, values]`.
"""

import itertools
import math

import torch
from torch import Tensor

JOINTS = ("yaw", "shoulder", "elbow", "wrist", "roll", "jaw")
NUM_JOINTS = 2 * len(JOINTS)
LOWER = (-1.9, -0.7, 0.0, -1.7, -2.6, 0.0)
UPPER = (1.9, 1.75, 2.6, 2.1, 2.6, 0.055)
HOME = (0.0, -0.1, 1.6, 1.4, 0.0, 0.03)
# How far a full action puts a joint's target from the joint.
STRIDE = (0.25, 0.25, 0.25, 0.25, 0.25, 0.015)

# The arms face each other across the origin.
BASE_X = (-0.22, 0.22)
HEADING = (0.0, math.pi)
BASE_RADIUS = 0.03
SHOULDER_HEIGHT = 0.07
# Upper arm, forearm, and wrist to tip. The tip is the point between the fingers where a cube is held.
LINKS = (0.12, 0.14, 0.09)
# From the tip to the fixed finger's inner face. The jaw joint's value is the gap between the fingers.
FINGER_OFFSET = 0.022


class Kinematics:
    """Joints to tip positions and back, for both arms at once."""

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.shoulders = torch.tensor([[x, 0, SHOULDER_HEIGHT] for x in BASE_X], device=device)
        self.headings = torch.tensor(HEADING, device=device)
        self._angles, self._phases, self._lengths = (part.to(device) for part in _tip_waves())

    def tips(self, joints: Tensor) -> Tensor:
        waves = (joints.flatten(-2) @ self._angles).add_(self._phases).sin_()
        return (waves @ self._lengths).unflatten(-1, (2, 3)).add_(self.shoulders)

    def cylindrical(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The yaw that faces each point, and how far out and up from the shoulder the point is."""
        x, y, up = (points - self.shoulders).unbind(-1)
        return wrap(torch.atan2(y, x) - self.headings, 2 * math.pi), torch.hypot(x, y), up


def _tip_waves() -> tuple[Tensor, Tensor, Tensor]:
    """Each link's x, y and z as sines of sums of joints, which take a third of the tensor operations.

    With pitch p and bearing b, a link points along (sin p cos b, sin p sin b, cos p), and
    2 sin p cos b = sin(p + b) + sin(p − b), 2 sin p sin b = cos(p − b) − cos(p + b).
    """
    quarter = math.pi / 2
    # The bearing's sign, the phase, the axis and the share of the link's length.
    terms = (
        (1, 0, 0, 0.5),
        (-1, 0, 0, 0.5),
        (-1, quarter, 1, 0.5),
        (1, quarter, 1, -0.5),
        (0, quarter, 2, 1),
    )
    waves = list(itertools.product(range(2), range(len(LINKS)), terms))
    angles, phases = torch.zeros(2, len(JOINTS), len(waves)), torch.zeros(len(waves))
    lengths = torch.zeros(len(waves), 2, 3)
    for wave, (arm, link, (sign, phase, axis, share)) in enumerate(waves):
        angles[arm, 0, wave], angles[arm, 1 : link + 2, wave] = sign, 1
        phases[wave] = sign * HEADING[arm] + phase
        lengths[wave, arm, axis] = share * LINKS[link]
    return angles.flatten(0, 1), phases, lengths.flatten(1)


def bend(out: Tensor, up: Tensor, pitch: Tensor) -> Tensor:
    """Shoulder, elbow and wrist that put the tip there, with the hand `pitch` from straight up.

    For a point out of reach the elbow stops at 0 or π.
    """
    upper_arm, forearm, hand = LINKS
    out, up = out - hand * pitch.sin(), up - hand * pitch.cos()
    cosine = (out**2 + up**2 - upper_arm**2 - forearm**2) / (2 * upper_arm * forearm)
    elbow = cosine.clamp(-1, 1).acos()
    shoulder = torch.atan2(out, up) - torch.atan2(forearm * elbow.sin(), upper_arm + forearm * elbow.cos())
    return torch.stack([shoulder, elbow, pitch - shoulder - elbow], -1)


def wrap(angle: Tensor, period: float) -> Tensor:
    """The equivalent angle nearest to zero."""
    return (angle + period / 2) % period - period / 2
