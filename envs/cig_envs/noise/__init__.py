"""Noise that nothing can predict, added to any environment to see whether an explorer is fooled."""

from cig_envs.noise.batched import add_noise
from cig_envs.noise.kinds import Kind
from cig_envs.noise.wrappers import NoiseWrapper, VectorNoiseWrapper

__all__ = ["Kind", "NoiseWrapper", "VectorNoiseWrapper", "add_noise"]
