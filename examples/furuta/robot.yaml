# The pendulum that firmware/ontick_board drives. Its encoders have 2,048 counts per revolution.
name: furuta
rate_hz: 200
start: ramp
start_s: 0.2
stop: brake

serial:
  port: /tmp/furuta  # for a real board, such as /dev/ttyACM0
  readings:
    arm: {unit: rad, scale: 0.00306796, low: -12, high: 12}  # beyond this, the pole's cable winds up
    arm_velocity: {unit: rad/s, scale: 0.00306796}
    pole: {unit: rad, scale: 0.00306796, sign: -1, offset: 3.14159}  # the encoder's zero is hanging down
    pole_velocity: {unit: rad/s, scale: 0.00306796, sign: -1}
  actions:
    arm: {unit: "1", low: -1, high: 1}
