<?xml version="1.0"?>
<!-- A made-up robot with two driven wheels and a skid. `simstrata assets rig` drafts its YAML file. -->
<robot name="trolley">
  <material name="blue"><color rgba="0.15 0.35 0.6 1"/></material>
  <material name="black"><color rgba="0.1 0.1 0.1 1"/></material>
  <link name="base_link">
    <visual>
      <origin xyz="-0.08 0 0.04"/>
      <geometry><box size="0.36 0.26 0.14"/></geometry>
      <material name="blue"/>
    </visual>
    <collision><origin xyz="-0.08 0 0.04"/><geometry><box size="0.36 0.26 0.14"/></geometry></collision>
    <inertial>
      <origin xyz="-0.04 0 0.02"/><mass value="6"/>
      <inertia ixx="0.04" iyy="0.07" izz="0.09" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="left_wheel">
    <visual>
      <origin rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.08" length="0.03"/></geometry>
      <material name="black"/>
    </visual>
    <collision><geometry><sphere radius="0.08"/></geometry></collision>
    <inertial><mass value="0.5"/><inertia ixx="0.001" iyy="0.0016" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <joint name="left_axle" type="continuous">
    <parent link="base_link"/><child link="left_wheel"/><origin xyz="0 0.16 0"/><axis xyz="0 1 0"/>
  </joint>
  <link name="right_wheel">
    <visual>
      <origin rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.08" length="0.03"/></geometry>
      <material name="black"/>
    </visual>
    <collision><geometry><sphere radius="0.08"/></geometry></collision>
    <inertial><mass value="0.5"/><inertia ixx="0.001" iyy="0.0016" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <joint name="right_axle" type="continuous">
    <parent link="base_link"/><child link="right_wheel"/><origin xyz="0 -0.16 0"/><axis xyz="0 -1 0"/>
  </joint>
  <link name="skid">
    <visual><geometry><sphere radius="0.03"/></geometry></visual>
    <collision><geometry><sphere radius="0.03"/></geometry></collision>
  </link>
  <joint name="skid_mount" type="fixed">
    <parent link="base_link"/><child link="skid"/><origin xyz="-0.21 0 -0.05"/>
  </joint>
  <link name="camera_link"/>
  <joint name="camera_mount" type="fixed">
    <parent link="base_link"/><child link="camera_link"/><origin xyz="0.11 0 0.08"/>
  </joint>
  <link name="laser"/>
  <joint name="laser_mount" type="fixed">
    <parent link="base_link"/><child link="laser"/><origin xyz="0 0 0.15"/>
  </joint>
</robot>
