"""The fused score of an ensemble of diagonal Gaussians, and its plain PyTorch reference."""

from cig_robot.ops import reference
from cig_robot.ops.interface import ESTIMATORS, Score
from cig_robot.ops.library import score
from cig_robot.ops.selection import build_info, kernel_name

__all__ = ["ESTIMATORS", "Score", "build_info", "kernel_name", "reference", "score"]
