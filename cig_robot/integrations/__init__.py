"""Adapters that add any bonus to a trainer of your own: `sb3`, `rsl_rl` and `gymnasium`."""
