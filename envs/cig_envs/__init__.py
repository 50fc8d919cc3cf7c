"""Six generated environments for exploration. Importing this package registers them with Gymnasium."""

from cig_envs.registry import IDS, find_id, make_core, register_all

__all__ = ["IDS", "find_id", "make_core"]

register_all()
