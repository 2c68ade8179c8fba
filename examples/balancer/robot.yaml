# Arm it, then stand it up. The policy starts once pitch is in the window, and a fall stops the motors.
name: balancer
rate_hz: 100
start: engage
window: {pitch: [-0.1, 0.1]}
stop: coast

serial:
  port: /tmp/balancer
  readings:
    left_velocity: {unit: rad/s}
    right_velocity: {unit: rad/s, sign: -1}  # the right motor faces the other way
    pitch: {unit: rad, scale: 0.0174533, low: -0.7, high: 0.7}  # the IMU gives degrees
    gyro_y: {unit: rad/s, scale: 0.0174533}
    gyro_z: {unit: rad/s, scale: 0.0174533}
  actions:
    left: {unit: "1", low: -1, high: 1}
    right: {unit: "1", low: -1, high: 1, sign: -1}
