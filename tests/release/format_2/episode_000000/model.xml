<mujoco model="MuJoCo Model">
  <compiler angle="radian" meshdir="../assets"/>

  <option impratio="10" integrator="implicitfast" cone="elliptic"/>

  <asset>
    <material name="material_0" rgba="0.9 0.2 0.1 1"/>
    <material name="material_1"/>
  </asset>

  <worldbody>
    <light pos="1 -1 3" dir="-1 1 -3"/>
    <body name="box" pos="0.06027619159910472 0.015342704575886462 0.6" quat="0.9943581572025357 0 0 -0.10607476233665236">
      <inertial pos="0 0 0" mass="1.0000000000000002" diaginertia="0.0016666666666666672 0.0016666666666666672 0.0016666666666666672"/>
      <freejoint/>
      <geom size="0.05 0.05 0.05" type="box" material="material_0"/>
    </body>
    <body name="table" pos="0 0 0.15">
      <inertial pos="0 0 0" mass="108" diaginertia="4.05 4.05 6.4799999999999995"/>
      <geom size="0.3 0.3 0.15" type="box" material="material_1"/>
    </body>
    <body name="floor">
      <inertial pos="0 0 0" mass="0"/>
      <geom size="2 2 1" type="plane"/>
    </body>
  </worldbody>
</mujoco>
