# PyBullet's KUKA iiwa moves its flange to a commanded point. Its three wrist joints are locked.
model: package://pybullet_data/kuka_iiwa/model.urdf
base_rate_hz: 30
episode_s: 4
physics_step_s: 0.012

joints:
  "lbr_iiwa_joint_[1-4]": {drive: position, stiffness: 2000, damping: 100, max_torque: 200, rotor_inertia: 2}
links: [lbr_iiwa_link_7]
commands:
  x: {unit: m, low: 0.35, high: 0.55, default: 0.45, hold_s: 2}
  y: {unit: m, low: -0.2, high: 0.2, hold_s: 2}
  z: {unit: m, low: 0.5, high: 0.75, default: 0.6, hold_s: 2}

start:
  lbr_iiwa_joint_1: [-0.5, 0.5]
  lbr_iiwa_joint_2: [0, 0.6]
  lbr_iiwa_joint_3: [-0.3, 0.3]
  lbr_iiwa_joint_4: [-1.8, -0.8]

reward:
  - of: [lbr_iiwa_link_7_x, lbr_iiwa_link_7_y, lbr_iiwa_link_7_z]
    target: [x, y, z]
    shape: absolute
    weight: -10
