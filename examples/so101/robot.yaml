name: so101
start: ramp
stop: hold

feetech:
  port: /tmp/so101  # for a real arm, such as /dev/ttyACM0
  # This file has example values. Yours is in ~/.cache/huggingface/lerobot/calibration/robots/so_follower/.
  calibration: calibration.json
  joints:  # those that the policy drives; the other servos are left as they are
    shoulder_pan: {}
    shoulder_lift: {}
    elbow_flex: {}
    wrist_flex: {}
    # wrist_roll: {}
    # gripper: {offset: 0.785}  # the middle of its range in the SO-101's model
