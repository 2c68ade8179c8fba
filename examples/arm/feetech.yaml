# The arm of robot.yaml, with Feetech STS servos.
name: arm
start: ramp
stop: hold

feetech:
  port: /tmp/arm  # for a real bus, such as /dev/ttyACM0
  joints:
    shoulder: {id: 1, low: -1.2, high: 1.2}
    elbow: {id: 2, low: 0, high: 2.2, sign: -1, offset: 1.1}
