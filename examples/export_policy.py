"""Train, then act with the policy in Python and in ONNX Runtime. An optional argument sets the steps.

It needs: pip install "cig-robot[export]" onnxruntime
"""

import sys

import gymnasium as gym
import onnxruntime

import cig_robot

steps = int(float(sys.argv[1])) if len(sys.argv) > 1 else 200_000
run = cig_robot.train("Pendulum-v1", steps=steps)

policy = cig_robot.load_policy(run)
session = onnxruntime.InferenceSession(cig_robot.export_policy(run))
print(session.get_modelmeta().custom_metadata_map)

env = gym.make("Pendulum-v1")
obs, _ = env.reset(seed=100)
for _ in range(5):
    (actions,) = session.run(["action"], {"observation": obs[None]})
    print(f"Python: {policy(obs)[0]:+.4f}   ONNX: {actions[0, 0]:+.4f}")
    obs, *_ = env.step(actions[0])
