name: arm
start: ramp
stop: hold
limits:
  shoulder: {slew_per_s: 3}
  elbow: {slew_per_s: 3}

dynamixel:
  port: /tmp/arm  # for a U2D2, such as /dev/ttyUSB0
  baud: 1000000
  joints:
    shoulder: {id: 1, low: -1.2, high: 1.2}
    elbow: {id: 2, low: 0, high: 2.2, sign: -1, offset: 1.1}
