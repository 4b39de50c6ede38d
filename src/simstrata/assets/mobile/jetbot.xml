<!-- A look-alike of NVIDIA's JetBot, at its published wheel size. The origin is on the floor under the axle. -->
<mujoco model="jetbot">
  <asset>
    <material name="frame" rgba="0.36 0.62 0.08 1" roughness="0.45"/>
    <material name="board" rgba="0.06 0.22 0.14 1" roughness="0.5"/>
    <material name="black" rgba="0.08 0.08 0.085 1" roughness="0.7"/>
    <material name="metal" rgba="0.7 0.72 0.74 1" roughness="0.3"/>
  </asset>
  <default>
    <geom contype="0" conaffinity="0" type="box" material="black" mass="0"/>
    <default class="solid">
      <geom contype="1" conaffinity="1" group="3"/>
    </default>
  </default>
  <worldbody>
    <body name="chassis">
      <freejoint/>
      <inertial pos="-0.03 0 0.04" mass="0.9" diaginertia="0.0011 0.0018 0.002"/>
      <geom class="solid" pos="-0.03 0 0.07" size="0.07 0.045 0.055"/>
      <geom pos="-0.03 0 0.037" size="0.068 0.044 0.02" material="frame"/>
      <geom pos="-0.042 0 0.066" size="0.05 0.04 0.002" material="board"/>
      <geom pos="-0.042 0 0.061" size="0.045 0.035 0.004" material="metal"/>
      <geom pos="-0.035 0 0.079" size="0.02 0.029 0.011"/>
      <geom pos="-0.083 0 0.075" size="0.009 0.034 0.007" material="metal"/>
      <geom pos="0.031 0 0.085" size="0.002 0.016 0.03" material="frame"/>
      <geom type="cylinder" pos="0.036 0 0.1" size="0.007 0.004" zaxis="1 0 0"/>
      <geom type="capsule" fromto="-0.09 0.042 0.05 -0.1 0.046 0.12" size="0.003"/>
      <geom type="capsule" fromto="-0.09 -0.042 0.05 -0.1 -0.046 0.12" size="0.003"/>
      <geom type="sphere" pos="-0.08 0 0.012" size="0.012" contype="1" conaffinity="1"
        material="metal"/>
      <body name="left_wheel" pos="0 0.05625 0.03">
        <joint name="left_wheel" axis="0 1 0"/>
        <geom class="solid" type="ellipsoid" size="0.03 0.008 0.03" mass="0.04"/>
        <geom type="cylinder" size="0.03 0.007" zaxis="0 1 0"/>
        <geom type="cylinder" size="0.021 0.0075" zaxis="0 1 0" material="metal"/>
        <geom size="0.018 0.008 0.003"/>
      </body>
      <body name="right_wheel" pos="0 -0.05625 0.03">
        <joint name="right_wheel" axis="0 1 0"/>
        <geom class="solid" type="ellipsoid" size="0.03 0.008 0.03" mass="0.04"/>
        <geom type="cylinder" size="0.03 0.007" zaxis="0 1 0"/>
        <geom type="cylinder" size="0.021 0.0075" zaxis="0 1 0" material="metal"/>
        <geom size="0.018 0.008 0.003"/>
      </body>
    </body>
  </worldbody>
</mujoco>
