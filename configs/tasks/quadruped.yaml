# PyBullet's Unitree A1 trots at commanded velocities, from its IMU and encoders.
model: package://pybullet_data/a1/a1.urdf
base: free
base_rate_hz: 50
episode_s: 10
physics_step_s: 0.007
joints:
  "*_hip_joint": &servo {drive: position, stiffness: 35, damping: 0.7, max_torque: 33.5, rotor_inertia: 0.01, max_offset: 0.3}
  "*_upper_joint": {<<: *servo, max_offset: 0.6}
  "*_lower_joint": {<<: *servo, max_offset: 0.6}
default_pose: {"*_hip_joint": 0, "*_upper_joint": 0.85, "*_lower_joint": -1.6}
imu: {link: imu_link, observe: [gyro, gravity]}
links: ["*_toe"]
clocks:
  gait: {period_s: 0.4, policy_input: true}
  opposite_gait: {period_s: 0.4, offset: 0.5}
commands:
  vx: {unit: m/s, low: -0.8, high: 1, hold_s: 5}
  vy: {unit: m/s, low: -0.4, high: 0.4, hold_s: 5}
  wz: {unit: rad/s, low: -1, high: 1, hold_s: 5}
zero_command_fraction: 0.1
pushes: {force_n: 40, length_s: 0.1, every_s: 3}
randomise:
  mass: [0.85, 1.15]
  motors: [0.85, 1.15]
  ground_friction: [0.5, 1.2]
reward:
  - {of: [base_forward_speed, base_left_speed], target: [vx, vy], shape: bell, width: 0.3, weight: 1.5}
  - {of: [base_forward_speed, base_left_speed], target: [vx, vy], shape: bell, width: 0.8, weight: 1}
  - {of: base_yaw_rate, target: wz, shape: bell, width: 0.6, weight: 0.7}
  - {of: [FR_toe_z, RL_toe_z], target: gait_swing, target_scale: 0.1, shape: bell, width: 0.07, weight: 1.2}
  - {of: [FL_toe_z, RR_toe_z], target: opposite_gait_swing, target_scale: 0.1, shape: bell, width: 0.07, weight: 1.2}
  - {of: [gravity_x, gravity_y], shape: bell, width: 0.25, weight: 0.3}
  - {of: base_z, target: 0.28, shape: bell, width: 0.06, weight: 0.2}
stay_within: {gravity_z: [-1.1, -0.5], base_z: [0.14, 1]}
