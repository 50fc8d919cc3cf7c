"""Explore RoboManip-v2 with its task hidden, then learn the task. An optional argument sets the steps."""

import sys

import cig_robot

steps = int(float(sys.argv[1])) if len(sys.argv) > 1 else 1_500_000
# The trail pays for each 3 cm of new ground that the red cube is carried over.
curiosity = {"select": ["cube0.x", "cube0.y"], "cig": {"trail": 0.03}}
explored = cig_robot.train("RoboManip-v2", explore_only=True, steps=steps, **curiosity)
print(f"With no task, a cube was moving for {explored.summary['object_moving']:.0%} of the steps.")

tuned = cig_robot.train(init_from=explored, steps=steps // 2)
result = cig_robot.evaluate(tuned)
print(f"The policy then solves {result['success_rate']:.0%} of new episodes. It is in {tuned.path}")
