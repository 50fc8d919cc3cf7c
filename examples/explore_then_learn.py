"""Explore RoboManip-v2 with its task hidden, then learn the task. An optional argument sets the steps."""

import sys

import cig_robot

steps = int(float(sys.argv[1])) if len(sys.argv) > 1 else 500_000
explored = cig_robot.train("RoboManip-v2", explore_only=True, steps=steps)
print(f"With no task, the objects reached {explored.summary['coverage']:.1%} of the cells.")

tuned = cig_robot.train(init_from=explored, steps=steps)
result = cig_robot.evaluate(tuned)
print(f"The policy then solves {result['success_rate']:.0%} of new episodes. It is in {tuned.path}")
