# A spec for a policy with Isaac Lab's input layout:  ontick adopt MODEL examples/legged.yaml --out FILE
rate_hz: 50
default_pose: {hip: 0.1, thigh: 0.8, calf: -1.5}
inputs:
  - {source: robot, names: [gyro_x, gyro_y, gyro_z], unit: rad/s, scale: 0.25, stack: 3}
  - {source: robot, names: [gravity_x, gravity_y, gravity_z], unit: "1", stack: 3}
  - {source: command, names: [vx, wz], unit: [m/s, rad/s], low: -1, high: 1, scale: [2, 0.25]}
  - {source: robot, names: [hip, thigh, calf], unit: rad, stack: 3}
  - {source: robot, names: [hip_speed, thigh_speed, calf_speed], unit: rad/s, clip: 10, scale: 0.05, stack: 3}
  - {source: previous_action, stack: 3}
  - {source: clock, period_s: 0.7}
  - {source: constant, value: [0.3]}
actions:
  names: [hip, thigh, calf]
  unit: rad
  clip: 3
  scale: 0.25
  low: [-0.6, -0.7, -2.7]
  high: [0.6, 3.4, -0.9]
