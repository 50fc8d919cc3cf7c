"""Train CIG on RoboManip-v2, then film the result. An optional argument sets the number of steps."""

import sys

import cig_robot

steps = int(float(sys.argv[1])) if len(sys.argv) > 1 else None
run = cig_robot.train("RoboManip-v2", bonus="cig", steps=steps)
print(f"The objects reached {run.summary['coverage']:.1%} of the cells. The run is in {run.path}")

result = cig_robot.evaluate(run, episodes=10, video=run.path / "policy.mp4")
print(f"The policy solves {result['success_rate']:.0%} of new episodes. See {run.path / 'policy.mp4'}")
