<mujoco>
  <visual>
    <headlight ambient=".2 .2 .2"/> <rgba haze=".15 .25 .35 1" fog=".5 .5 .6 1"/>
    <map fogstart=".5" fogend="3"/> <quality shadowsize="1024"/>
  </visual>
  <statistic extent="2" center="0 0 .3"/>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".3 .5 .7" rgb2="0 0 0" width="32" height="192"/>
    <texture name="flat" type="2d" builtin="checker" mark="edge" rgb1=".2 .3 .4" rgb2=".7 .5 .3" width="50" height="50"/>
    <texture name="cube" type="cube" builtin="checker" mark="cross" rgb1=".8 .3 .4" rgb2=".2 .7 .3" width="32" height="32"/>
    <material name="floor" texture="flat" texuniform="true" texrepeat="2 2" reflectance=".2"/>
    <material name="flat" texture="flat" texrepeat="3 2"/>
    <material name="cube" texture="cube"/>
    <hfield name="hills" nrow="3" ncol="4" size=".3 .2 .2 .1" elevation="0 1 0 .5  1 0 .3 1  0 .2 1 0"/>
    <mesh name="wedge" vertex="0 0 0  .4 0 0  0 .4 0  0 0 .4"/>
  </asset>
  <worldbody>
    <light pos="1 -1 3" dir="-.3 .3 -1"/>
    <light directional="true" pos="0 0 3" dir=".4 .2 -1" diffuse=".3 .3 .2"/>
    <camera name="eye" pos=".1 -2.6 1.2" xyaxes="1 0 0 0 .3 1"/>
    <camera name="lens" pos="1.5 -2 1" xyaxes="1 .6 0 0 .3 1" resolution="160 120" sensorsize=".004 .003"
            focal=".003 .0033" principal=".0002 -.0003"/>
    <geom name="floor" type="plane" size="0 0 .05" material="floor"/>
    <geom name="crate" type="box" size=".2 .15 .2" pos="-1 0 .3" euler="10 20 30" material="flat"/>
    <geom type="cylinder" size=".15 .2" pos=".6 0 .3" euler="40 0 0" material="flat"/>
    <geom type="hfield" hfield="hills" pos="-.7 -.7 .11"/>
    <geom type="mesh" mesh="wedge" pos=".5 -.8 .1" material="flat"/>
    <geom name="glass" type="box" size=".2 .05 .2" pos="0 -.6 .3" rgba="0 1 1 .4"/>
    <geom name="hidden" size=".3" pos="0 1 .8" group="3"/>
    <site name="post" pos="1 0 1" size=".05"/>
    <body name="arm" pos=".1 0 .4">
      <joint name="elbow" axis="0 1 0"/>
      <geom name="limb" type="capsule" size=".1 .2" euler="30 20 0" material="cube"/>
      <site name="tip" pos="0 0 .45" size=".04" rgba="1 1 0 .5"/>
    </body>
    <body name="ball" pos="-.25 -.3 .3">
      <freejoint/>
      <geom name="ball" size=".2" material="flat"/>
      <camera name="follow" mode="trackcom" pos="0 -1.5 .6" xyaxes="1 0 0 0 .4 1"/>
    </body>
    <body name="egg" pos="1.1 0 .35">
      <freejoint/>
      <geom name="egg" type="ellipsoid" size=".1 .2 .3" rgba="1 0 0 1"/>
    </body>
  </worldbody>
  <tendon><spatial width=".02"><site site="tip"/><site site="post"/></spatial></tendon>
  <actuator><motor joint="elbow"/></actuator>
</mujoco>
