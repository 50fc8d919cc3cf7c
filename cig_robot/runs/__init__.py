"""The run folder: its files, its logs, and what can be done with the policy in it."""
