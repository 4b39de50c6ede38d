<!-- A wide carrier with the VSVXL's wheel size and track. The origin is on the floor under the axle. -->
<mujoco model="vsvxl">
  <asset>
    <material name="paint" rgba="0.95 0.68 0.08 1" roughness="0.4"/>
    <material name="trim" rgba="0.12 0.125 0.135 1" roughness="0.5"/>
    <material name="rubber" rgba="0.07 0.07 0.07 1" roughness="0.9"/>
    <material name="metal" rgba="0.62 0.64 0.67 1" roughness="0.3"/>
    <material name="light" rgba="0.2 0.6 1 1" emission="0.7"/>
  </asset>
  <default>
    <geom contype="0" conaffinity="0" type="box" material="trim" mass="0"/>
    <default class="solid">
      <geom contype="1" conaffinity="1" group="3"/>
    </default>
    <default class="caster">
      <geom type="sphere" size="0.06" contype="1" conaffinity="1" material="rubber"/>
    </default>
  </default>
  <worldbody>
    <body name="chassis">
      <freejoint/>
      <inertial pos="-0.14 0 0.22" mass="160" diaginertia="27 24 48"/>
      <geom class="solid" pos="0 0 0.26" size="0.66 0.7 0.18"/>
      <geom pos="0 0 0.27" size="0.65 0.7 0.13" material="paint"/>
      <geom pos="0 0 0.115" size="0.66 0.705 0.035" material="rubber"/>
      <geom pos="0 0 0.42" size="0.6 0.65 0.02" material="metal"/>
      <geom pos="0 0 0.385" size="0.653 0.55 0.006" material="light"/>
      <geom pos="0 0 0.34" size="0.655 0.12 0.022"/>
      <geom pos="-0.35 0 0.34" size="0.1 0.705 0.022"/>
      <geom type="cylinder" pos="0.5 0 0.53" size="0.025 0.09" material="metal"/>
      <geom type="cylinder" pos="0.5 0 0.64" size="0.045 0.025"/>
      <geom class="caster" pos="-0.55 0.5 0.06"/>
      <geom class="caster" pos="-0.55 -0.5 0.06"/>
      <geom class="caster" pos="0.55 0 0.066"/>
      <body name="left_wheel" pos="0 0.76 0.15">
        <joint name="left_wheel" axis="0 1 0"/>
        <geom class="solid" type="ellipsoid" size="0.15 0.05 0.15" mass="6"/>
        <geom type="cylinder" size="0.15 0.046" zaxis="0 1 0" material="rubber"/>
        <geom type="cylinder" size="0.09 0.048" zaxis="0 1 0" material="metal"/>
        <geom size="0.08 0.05 0.012"/>
      </body>
      <body name="right_wheel" pos="0 -0.76 0.15">
        <joint name="right_wheel" axis="0 1 0"/>
        <geom class="solid" type="ellipsoid" size="0.15 0.05 0.15" mass="6"/>
        <geom type="cylinder" size="0.15 0.046" zaxis="0 1 0" material="rubber"/>
        <geom type="cylinder" size="0.09 0.048" zaxis="0 1 0" material="metal"/>
        <geom size="0.08 0.05 0.012"/>
      </body>
    </body>
  </worldbody>
</mujoco>
