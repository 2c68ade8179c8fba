# Put the tip at the commanded point.
model: arm.urdf
base_rate_hz: 20
episode_s: 4
physics_step_s: 0.01

joints:
  shoulder: &servo {drive: position, stiffness: 8, damping: 0.8, rotor_inertia: 0.02, observe: [position]}
  elbow: *servo
links: [tip]
commands:
  x: {unit: m, low: 0.08, high: 0.2, default: 0.14, hold_s: 1}
  z: {unit: m, low: 0.17, high: 0.26, default: 0.22, hold_s: 1}

start:
  shoulder: [-0.6, 0.6]
  elbow: [0, 2]
randomise:
  mass: [0.8, 1.2]

reward:
  - {of: [tip_x, tip_z], target: [x, z], shape: absolute, weight: -10}

training:
  train_s: 3000
  evaluations: 2
  eval_episodes: 16
