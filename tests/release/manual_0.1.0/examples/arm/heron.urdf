<?xml version="1.0"?>
<!-- Heron: a made-up six-joint arm with a parallel gripper. With every joint at 0 it points straight up. -->
<robot name="heron">
  <material name="shell"><color rgba="0.85 0.86 0.88 1"/></material>
  <material name="blue"><color rgba="0.13 0.38 0.62 1"/></material>
  <material name="dark"><color rgba="0.17 0.18 0.2 1"/></material>

  <link name="base">
    <inertial>
      <origin xyz="0 0 0.04"/><mass value="2"/>
      <inertia ixx="0.0039" iyy="0.0039" izz="0.0056" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.008"/><geometry><cylinder radius="0.08" length="0.016"/></geometry><material name="dark"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.053"/><geometry><cylinder radius="0.058" length="0.074"/></geometry><material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.008"/><geometry><cylinder radius="0.08" length="0.016"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.053"/><geometry><cylinder radius="0.058" length="0.074"/></geometry>
    </collision>
  </link>

  <joint name="waist" type="revolute">
    <parent link="base"/><child link="turret"/><origin xyz="0 0 0.09"/><axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="60" velocity="2.2"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.07"/><mass value="1.8"/>
      <inertia ixx="0.0044" iyy="0.0044" izz="0.003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.055"/><geometry><cylinder radius="0.052" length="0.11"/></geometry><material name="shell"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.11" rpy="1.5708 0 0"/><geometry><cylinder radius="0.054" length="0.116"/></geometry><material name="shell"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.006"/><geometry><cylinder radius="0.06" length="0.012"/></geometry><material name="blue"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.11" rpy="1.5708 0 0"/><geometry><cylinder radius="0.044" length="0.128"/></geometry><material name="blue"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.055"/><geometry><cylinder radius="0.052" length="0.11"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.11" rpy="1.5708 0 0"/><geometry><cylinder radius="0.054" length="0.116"/></geometry>
    </collision>
  </link>

  <joint name="shoulder" type="revolute">
    <parent link="turret"/><child link="upper_arm"/><origin xyz="0 0 0.11"/><axis xyz="0 1 0"/>
    <limit lower="-1.8" upper="1.8" effort="80" velocity="2.2"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.18"/><mass value="1.8"/>
      <inertia ixx="0.02" iyy="0.02" izz="0.0015" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.175"/><geometry><cylinder radius="0.036" length="0.35"/></geometry><material name="shell"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.35" rpy="1.5708 0 0"/><geometry><cylinder radius="0.045" length="0.096"/></geometry><material name="shell"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.35" rpy="1.5708 0 0"/><geometry><cylinder radius="0.036" length="0.108"/></geometry><material name="blue"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.175"/><geometry><cylinder radius="0.036" length="0.35"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.35" rpy="1.5708 0 0"/><geometry><cylinder radius="0.045" length="0.096"/></geometry>
    </collision>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/><origin xyz="0 0 0.35"/><axis xyz="0 1 0"/>
    <limit lower="-2.55" upper="2.55" effort="50" velocity="2.5"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.09"/><mass value="0.8"/>
      <inertia ixx="0.0024" iyy="0.0024" izz="0.00048" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.09"/><geometry><cylinder radius="0.032" length="0.18"/></geometry><material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.09"/><geometry><cylinder radius="0.032" length="0.18"/></geometry>
    </collision>
  </link>

  <joint name="forearm_roll" type="revolute">
    <parent link="forearm"/><child link="wrist"/><origin xyz="0 0 0.18"/><axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="20" velocity="3"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0 0 0.09"/><mass value="0.7"/>
      <inertia ixx="0.0019" iyy="0.0019" izz="0.00042" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.075"/><geometry><cylinder radius="0.028" length="0.15"/></geometry><material name="shell"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.15" rpy="1.5708 0 0"/><geometry><cylinder radius="0.035" length="0.072"/></geometry><material name="shell"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.006"/><geometry><cylinder radius="0.034" length="0.012"/></geometry><material name="blue"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.15" rpy="1.5708 0 0"/><geometry><cylinder radius="0.027" length="0.082"/></geometry><material name="blue"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.075"/><geometry><cylinder radius="0.028" length="0.15"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.15" rpy="1.5708 0 0"/><geometry><cylinder radius="0.035" length="0.072"/></geometry>
    </collision>
  </link>

  <joint name="wrist_pitch" type="revolute">
    <parent link="wrist"/><child link="flange"/><origin xyz="0 0 0.15"/><axis xyz="0 1 0"/>
    <limit lower="-2.1" upper="2.1" effort="20" velocity="3"/>
  </joint>
  <link name="flange">
    <inertial>
      <origin xyz="0 0 0.035"/><mass value="0.3"/>
      <inertia ixx="0.00019" iyy="0.00019" izz="0.00013" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.035"/><geometry><cylinder radius="0.026" length="0.07"/></geometry><material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.035"/><geometry><cylinder radius="0.026" length="0.07"/></geometry>
    </collision>
  </link>

  <joint name="wrist_roll" type="revolute">
    <parent link="flange"/><child link="hand"/><origin xyz="0 0 0.07"/><axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" effort="12" velocity="3"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0 0 0.025"/><mass value="0.45"/>
      <inertia ixx="0.00073" iyy="0.00015" izz="0.00069" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.007"/><geometry><cylinder radius="0.03" length="0.014"/></geometry><material name="blue"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.032"/><geometry><box size="0.044 0.124 0.036"/></geometry><material name="dark"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.007"/><geometry><cylinder radius="0.03" length="0.014"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.032"/><geometry><box size="0.044 0.124 0.036"/></geometry>
    </collision>
  </link>

  <joint name="left_slide" type="prismatic">
    <parent link="hand"/><child link="left_finger"/><origin xyz="0 0 0.05"/><axis xyz="0 1 0"/>
    <limit lower="0" upper="0.045" effort="40" velocity="0.15"/>
  </joint>
  <link name="left_finger">
    <inertial>
      <origin xyz="0 0 0.03"/><mass value="0.03"/>
      <inertia ixx="9.2e-06" iyy="1e-05" izz="1.3e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0.006 0.033"/><geometry><box size="0.02 0.008 0.066"/></geometry><material name="shell"/>
    </visual>
    <visual>
      <origin xyz="0 0.002 0.054"/><geometry><box size="0.02 0.004 0.024"/></geometry><material name="dark"/>
    </visual>
    <collision>
      <origin xyz="0 0.006 0.033"/><geometry><box size="0.02 0.008 0.066"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0.002 0.054"/><geometry><box size="0.02 0.004 0.024"/></geometry>
    </collision>
  </link>

  <joint name="right_slide" type="prismatic">
    <parent link="hand"/><child link="right_finger"/><origin xyz="0 0 0.05"/><axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.045" effort="40" velocity="0.15"/><mimic joint="left_slide"/>
  </joint>
  <link name="right_finger">
    <inertial>
      <origin xyz="0 0 0.03"/><mass value="0.03"/>
      <inertia ixx="9.2e-06" iyy="1e-05" izz="1.3e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 -0.006 0.033"/><geometry><box size="0.02 0.008 0.066"/></geometry><material name="shell"/>
    </visual>
    <visual>
      <origin xyz="0 -0.002 0.054"/><geometry><box size="0.02 0.004 0.024"/></geometry><material name="dark"/>
    </visual>
    <collision>
      <origin xyz="0 -0.006 0.033"/><geometry><box size="0.02 0.008 0.066"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 -0.002 0.054"/><geometry><box size="0.02 0.004 0.024"/></geometry>
    </collision>
  </link>
</robot>
