<?xml version="1.0"?>
<!-- Two servos that bend in the x-z plane. The arm points straight up at zero. -->
<robot name="arm">
  <material name="grey"><color rgba="0.35 0.37 0.4 1"/></material>
  <material name="blue"><color rgba="0.15 0.4 0.75 1"/></material>
  <material name="orange"><color rgba="0.95 0.5 0.1 1"/></material>

  <link name="stand">
    <visual>
      <origin xyz="0 0 0.025"/>
      <geometry><box size="0.08 0.08 0.05"/></geometry>
      <material name="grey"/>
    </visual>
  </link>

  <joint name="shoulder" type="revolute">
    <parent link="stand"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.05"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.2" upper="1.2" effort="3" velocity="4.8"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.1"/>
      <mass value="0.12"/>
      <inertia ixx="3e-4" iyy="3e-4" izz="2e-5" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.075"/>
      <geometry><box size="0.025 0.035 0.15"/></geometry>
      <material name="blue"/>
    </visual>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 0 0.15"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="2.2" effort="3" velocity="4.8"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.1"/>
      <mass value="0.12"/>
      <inertia ixx="3e-4" iyy="3e-4" izz="2e-5" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.075"/>
      <geometry><box size="0.025 0.035 0.15"/></geometry>
      <material name="orange"/>
    </visual>
  </link>

  <joint name="tip_mount" type="fixed">
    <parent link="forearm"/>
    <child link="tip"/>
    <origin xyz="0 0 0.15"/>
  </joint>
  <link name="tip"/>
</robot>
