# PyBullet's KUKA arm reaches for a point. Its three wrist joints are not listed, so they are locked.
model: package://pybullet_data/kuka_iiwa/model.urdf
base_rate_hz: 20
episode_s: 4
physics_step_s: 0.01

joints:
  lbr_iiwa_joint_1: &joint {drive: velocity, max_speed: 1, observe: [position], rotor_inertia: 1}
  lbr_iiwa_joint_2: *joint
  lbr_iiwa_joint_3: *joint
  lbr_iiwa_joint_4: *joint
links: [lbr_iiwa_link_7]
commands:
  x: {unit: m, low: 0.3, high: 0.6, default: 0.5, hold_s: 2}
  y: {unit: m, low: -0.3, high: 0.3, hold_s: 2}
  z: {unit: m, low: 0.4, high: 0.8, default: 0.6, hold_s: 2}

start:
  lbr_iiwa_joint_2: [0, 0.6]
  lbr_iiwa_joint_4: [-1.5, -0.5]

reward:
  - of: [lbr_iiwa_link_7_x, lbr_iiwa_link_7_y, lbr_iiwa_link_7_z]
    target: [x, y, z]
    shape: absolute
    weight: -1

training: {learner: naf-spline, train_s: 3000, discount_s: 0.3, evaluations: 2}
