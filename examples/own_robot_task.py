"""A sparse task on Gymnasium's Pusher arm: bring the puck to a goal that moves with each episode.

PYTHONPATH=examples cig-robot train --task own_robot_task:PushPuck --out runs/puck
cig-robot eval runs/puck --video puck.mp4      # with the same PYTHONPATH
"""

from pathlib import Path

import gymnasium

from cig_robot import MjcfTask


class PushPuck(MjcfTask):
    mjcf = Path(gymnasium.__file__).parent / "envs/mujoco/assets/pusher_v5.xml"
    settings = {"control_rate": 20, "max_episode_steps": 100}

    def edit(self, spec):
        spec.body("object").geoms[0].density = 100  # The model's puck is so light that the hand sinks in.

    def reset(self, start):
        start.joint("r_shoulder_lift_joint").qpos[:] = 0.35
        start.joint("obj_slidex").qpos[:] = start.uniform(0.26, 0.3)
        start.joint("obj_slidey").qpos[:] = start.uniform(-0.22, -0.18)
        start.joint("goal_slidex").qpos[:] = start.uniform(0.05, 0.1)
        start.joint("goal_slidey").qpos[:] = start.uniform(0.0, 0.05)

    def observe(self, scene):
        return scene.readings | {"to_puck": scene.body("object").xpos - scene.body("tips_arm").xpos}

    def success(self, scene):
        offset = scene.body("object").xpos - scene.body("goal").xpos
        return offset[:, :2].norm(dim=1) < 0.08
