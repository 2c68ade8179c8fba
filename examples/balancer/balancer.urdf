<?xml version="1.0"?>
<!-- A two-wheeled balancer. x is forward and z is up, from the middle of the axle. -->
<robot name="balancer">
  <material name="grey"><color rgba="0.2 0.2 0.22 1"/></material>
  <material name="orange"><color rgba="0.95 0.5 0.1 1"/></material>

  <link name="body">
    <inertial>
      <origin xyz="0 0 0.12"/>
      <mass value="1"/>
      <inertia ixx="0.009" iyy="0.007" izz="0.003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.13"/>
      <geometry><box size="0.06 0.16 0.28"/></geometry>
      <material name="orange"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.13"/>
      <geometry><box size="0.06 0.16 0.28"/></geometry>
    </collision>
  </link>

  <joint name="imu_mount" type="fixed">
    <parent link="body"/>
    <child link="imu"/>
    <origin xyz="0 0 0.05"/>
  </joint>
  <link name="imu"/>

  <joint name="left" type="continuous">
    <parent link="body"/>
    <child link="left_wheel"/>
    <origin xyz="0 0.1 0"/>
    <axis xyz="0 1 0"/>
    <dynamics friction="0.002"/>
  </joint>
  <link name="left_wheel">
    <inertial>
      <mass value="0.06"/>
      <inertia ixx="4e-5" iyy="7.5e-5" izz="4e-5" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.05" length="0.02"/></geometry>
      <material name="grey"/>
    </visual>
    <collision><geometry><sphere radius="0.05"/></geometry></collision>
  </link>

  <joint name="right" type="continuous">
    <parent link="body"/>
    <child link="right_wheel"/>
    <origin xyz="0 -0.1 0"/>
    <axis xyz="0 1 0"/>
    <dynamics friction="0.002"/>
  </joint>
  <link name="right_wheel">
    <inertial>
      <mass value="0.06"/>
      <inertia ixx="4e-5" iyy="7.5e-5" izz="4e-5" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.05" length="0.02"/></geometry>
      <material name="grey"/>
    </visual>
    <collision><geometry><sphere radius="0.05"/></geometry></collision>
  </link>
</robot>
