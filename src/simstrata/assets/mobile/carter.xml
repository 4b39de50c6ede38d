<!-- A look-alike of NVIDIA's Nova Carter, at its published wheel size. The origin is on the floor under the axle. -->
<mujoco model="carter">
  <asset>
    <material name="shell" rgba="0.88 0.89 0.9 1" roughness="0.35"/>
    <material name="trim" rgba="0.12 0.125 0.135 1" roughness="0.5"/>
    <material name="rubber" rgba="0.07 0.07 0.07 1" roughness="0.9"/>
    <material name="metal" rgba="0.62 0.64 0.67 1" roughness="0.3"/>
    <material name="light" rgba="0.46 0.73 0.05 1" emission="0.7"/>
  </asset>
  <default>
    <geom contype="0" conaffinity="0" type="box" material="trim" mass="0"/>
    <default class="solid">
      <geom contype="1" conaffinity="1" group="3"/>
    </default>
    <default class="caster">
      <geom type="sphere" size="0.06" contype="1" conaffinity="1" material="rubber"/>
    </default>
    <default class="corner">
      <geom type="cylinder" size="0.06 0.07" material="shell"/>
    </default>
  </default>
  <worldbody>
    <body name="chassis">
      <freejoint/>
      <inertial pos="-0.11 0 0.2" mass="44" diaginertia="1.3 2 2.2"/>
      <geom class="solid" pos="-0.13 0 0.28" size="0.33 0.22 0.22"/>
      <geom pos="-0.13 0 0.2" size="0.3 0.155 0.11"/>
      <geom pos="0.19 0 0.12" size="0.015 0.15 0.025" material="rubber"/>
      <geom pos="-0.13 0 0.37" size="0.33 0.16 0.07" material="shell"/>
      <geom pos="-0.13 0 0.37" size="0.27 0.22 0.0699" material="shell"/>
      <geom class="corner" pos="0.14 0.16 0.3701"/>
      <geom class="corner" pos="0.14 -0.16 0.3701"/>
      <geom class="corner" pos="-0.4 0.16 0.3701"/>
      <geom class="corner" pos="-0.4 -0.16 0.3701"/>
      <geom pos="-0.13 0 0.325" size="0.25 0.222 0.006" material="light"/>
      <geom pos="-0.13 0 0.45" size="0.29 0.18 0.01"/>
      <geom pos="0.2 0 0.38" size="0.004 0.1 0.022"/>
      <geom pos="-0.46 0 0.38" size="0.004 0.1 0.022"/>
      <geom pos="-0.15 0 0.38" size="0.1 0.224 0.022"/>
      <geom type="cylinder" pos="-0.23 0 0.5" size="0.025 0.04" material="metal"/>
      <geom type="cylinder" pos="-0.23 0 0.56" size="0.045 0.025"/>
      <geom class="caster" pos="-0.37 0.11 0.06"/>
      <geom class="caster" pos="-0.37 -0.11 0.06"/>
      <body name="left_wheel" pos="0 0.2065 0.14">
        <joint name="left_wheel" axis="0 1 0"/>
        <geom class="solid" type="ellipsoid" size="0.14 0.04 0.14" mass="3"/>
        <geom type="cylinder" size="0.14 0.036" zaxis="0 1 0" material="rubber"/>
        <geom type="cylinder" size="0.085 0.038" zaxis="0 1 0" material="metal"/>
        <geom size="0.075 0.04 0.012"/>
      </body>
      <body name="right_wheel" pos="0 -0.2065 0.14">
        <joint name="right_wheel" axis="0 1 0"/>
        <geom class="solid" type="ellipsoid" size="0.14 0.04 0.14" mass="3"/>
        <geom type="cylinder" size="0.14 0.036" zaxis="0 1 0" material="rubber"/>
        <geom type="cylinder" size="0.085 0.038" zaxis="0 1 0" material="metal"/>
        <geom size="0.075 0.04 0.012"/>
      </body>
    </body>
  </worldbody>
</mujoco>
