# Swing the pole up, and hold it there with the arm near the middle.
model: furuta.urdf
base_rate_hz: 50
episode_s: 5
physics_step_s: 0.01

joints:
  arm: {drive: duty, stall_torque: 0.08, no_load_speed: 20, deadband: 0.02, rotor_inertia: 3e-4}
  pole: {observe: [cos, sin, velocity]}

start:
  arm: [-1, 1]
  pole: [-3.1416, 3.1416]
randomise:
  mass: [0.9, 1.1]
  motors: [0.85, 1.15]
  joint_friction: [0.5, 2]

reward:
  - {of: pole_cos, weight: 0.5}
  - {of: pole_cos, target: 1, shape: bell, width: 0.05, weight: 0.5}
  - {of: arm, shape: absolute, weight: -0.1}
  - {of: pole_velocity, shape: squared, weight: -0.001}
  - {of: arm_action, shape: squared, weight: -0.05}

training:
  delay_s: [0, 0.02]
  train_s: 2000
  evaluations: 2
  eval_episodes: 16
  rest_s: 1.5  # when it learns on the robot, the pole falls before each episode
