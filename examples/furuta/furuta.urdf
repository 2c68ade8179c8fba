<?xml version="1.0"?>
<!-- A rotary pendulum. The motor turns the arm about z. The pole is upright at zero, and hangs at pi. -->
<robot name="furuta">
  <material name="grey"><color rgba="0.35 0.37 0.4 1"/></material>
  <material name="blue"><color rgba="0.15 0.4 0.75 1"/></material>
  <material name="orange"><color rgba="0.95 0.5 0.1 1"/></material>

  <link name="housing">
    <visual>
      <origin xyz="0 0 0.14"/>
      <geometry><cylinder radius="0.035" length="0.28"/></geometry>
      <material name="grey"/>
    </visual>
  </link>

  <joint name="arm" type="continuous">
    <parent link="housing"/>
    <child link="arm_link"/>
    <origin xyz="0 0 0.29" rpy="0 0 -1.5708"/>
    <axis xyz="0 0 1"/>
    <dynamics friction="0.001"/>
  </joint>
  <link name="arm_link">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.1"/>
      <inertia ixx="2e-6" iyy="1.4e-4" izz="1.4e-4" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.055 0 0"/>
      <geometry><box size="0.13 0.016 0.016"/></geometry>
      <material name="blue"/>
    </visual>
  </link>

  <joint name="pole" type="continuous">
    <parent link="arm_link"/>
    <child link="pole_link"/>
    <origin xyz="0.12 0 0"/>
    <axis xyz="1 0 0"/>
    <dynamics damping="2e-5"/>
  </joint>
  <link name="pole_link">
    <inertial>
      <origin xyz="0 0 0.125"/>
      <mass value="0.04"/>
      <inertia ixx="2.1e-4" iyy="2.1e-4" izz="5e-7" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.125"/>
      <geometry><cylinder radius="0.005" length="0.25"/></geometry>
      <material name="orange"/>
    </visual>
  </link>
</robot>
