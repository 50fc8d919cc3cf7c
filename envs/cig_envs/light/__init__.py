"""The five environments that need no physics engine."""
