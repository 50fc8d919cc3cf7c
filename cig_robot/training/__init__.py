"""The training loop, and the environments that it steps."""
