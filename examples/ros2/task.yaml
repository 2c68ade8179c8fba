# The balancer with torque-controlled wheels, as behind ros2_control's effort controller.
model: ../balancer/balancer.urdf
base: free
base_rate_hz: 50
episode_s: 8
physics_step_s: 0.01

joints:
  left: &wheel {observe: [velocity], drive: torque, max_torque: 0.3, rotor_inertia: 3e-4}
  right: *wheel
imu: {link: imu, observe: [pitch, gyro_y, gyro_z]}
commands:
  vx: {unit: m/s, low: -0.5, high: 0.5, hold_s: 4}

start:
  base_pitch: [-0.15, 0.15]
pushes: {force_n: 4, length_s: 0.1, every_s: 2}
randomise:
  mass: [0.9, 1.1]
  motors: [0.85, 1.15]

alive: 1
reward:
  - {of: base_forward_speed, target: vx, shape: bell, width: 0.15}
  - {of: base_forward_speed, target: vx, shape: absolute, weight: -0.4}
  - {of: base_yaw_rate, shape: absolute, weight: -0.3}
  - {of: gyro_y, shape: squared, weight: -0.02}
stay_within:
  pitch: [-0.7, 0.7]

training:
  delay_s: [0, 0.04]  # includes the age of a message
  train_s: 3000
  evaluations: 2
  eval_episodes: 16
