import pytest

from cig_envs import MjcfEnv, MjcfTask

# One of each kind of joint, a mocap body, and servos, motors and activations, all out of contact.
RIG = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default><geom size="0.05" mass="1" contype="0" conaffinity="0"/></default>
  <worldbody>
    <geom type="plane" size="2 2 1" contype="1" friction="0.5"/>
    <body name="arm" pos="0 0 1">
      <joint name="elbow" axis="0 0 1" range="-1 3" damping="1"/><geom pos="0.2 0 0"/>
      <site name="tip" pos="0.3 0 0"/>
    </body>
    <body name="wheel" pos="0 1 1"><joint name="axle" axis="0 0 1" armature="0.1"/><geom/></body>
    <body name="cart" pos="1 0 1"><joint name="rail" type="slide" axis="1 0 0" damping="9"/><geom/></body>
    <body pos="1 1 1"><joint type="ball"/><geom pos="0.1 0 0"/></body>
    <body name="box" pos="-1 0 0.05">
      <freejoint name="box"/><geom type="box" size="0.2 0.2 0.05" conaffinity="1" friction="0.5"/>
    </body>
    <body name="marker" mocap="true" pos="0 0 0.5"><geom size="0.3" rgba="1 0 0 1"/></body>
  </worldbody>
  <actuator>
    <position name="servo" joint="elbow" kp="20" gear="2"/>
    <motor name="motor" joint="axle" forcerange="-3 3"/>
    <position name="lagging" joint="rail" kp="50" timeconst="0.05" ctrlrange="-0.5 0.5"/>
  </actuator>
  <sensor><framepos name="tip" objtype="site" objname="tip"/><accelerometer name="jolt" site="tip"/></sensor>
  <keyframe>
    <key name="other" qpos="2 0 0  1 0 0 0  -1 0 0.05 1 0 0 0"/>
    <key name="home" qpos="1 0 0.25  1 0 0 0  -1 0 0.05 1 0 0 0"/>
  </keyframe>
</mujoco>"""


@pytest.fixture
def rig(tmp_path):
    path = tmp_path / "rig.xml"
    path.write_text(RIG)
    return path


@pytest.fixture
def make(rig):
    def make(worlds=2, task=MjcfTask, **settings):
        env = MjcfEnv(rig, task, worlds, **settings)
        env.reset(seed=100)
        return env

    return make
