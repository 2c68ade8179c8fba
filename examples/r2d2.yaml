# PyBullet's R2D2 drives at a commanded speed. It faces along its y axis.
# Its wheelbase is short, so a higher max_torque makes it pitch.
model: package://pybullet_data/r2d2.urdf
base: free
base_rate_hz: 20
episode_s: 4
physics_step_s: 0.01

joints:
  left_front_wheel_joint: &wheel {drive: velocity, max_speed: 15, max_torque: 10, observe: [velocity]}
  left_back_wheel_joint: *wheel
  right_front_wheel_joint: *wheel
  right_back_wheel_joint: *wheel
imu: {link: base_link, observe: [gyro_z, gravity]}
commands:
  speed: {unit: m/s, low: -0.3, high: 0.3, hold_s: 2}

reward:
  - {of: base_left_speed, target: speed, shape: bell, width: 0.15}
stay_within:
  gravity_z: [-1.1, -0.8]

training: {learner: naf-spline, train_s: 1500, discount_s: 0.3, evaluations: 2, eval_episodes: 8}
