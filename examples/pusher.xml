<mujoco>
  <worldbody>
    <light pos="0 -1 2" dir="0 0.4 -1"/>
    <camera name="front" pos="0.2 -1 0.6" xyaxes="1 0 0 0 0.5 1"/>
    <geom name="floor" type="plane" size="2 2 1" rgba="0.7 0.7 0.7 1"/>
    <body name="pusher" pos="-0.2 0 0.06">
      <joint name="slide" type="slide" axis="1 0 0" damping="40"/>
      <geom type="box" size="0.03 0.15 0.05" rgba="0.2 0.4 0.8 1"/>
    </body>
    <body name="ball" pos="0 0 0.05"><freejoint/><geom size="0.05" rgba="0.9 0.2 0.1 1"/></body>
  </worldbody>
  <actuator><position name="target" joint="slide" kp="400"/></actuator>
</mujoco>
