# The policy starts once pitch is in the window, and a fall stops the motors.
name: balancer
start: engage
window: {pitch: [-0.1, 0.1]}
safe_range: {pitch: [-0.7, 0.7]}
stop: coast

ros2:
  interface: lo
  joints:
    left: {read: [velocity]}
    right: {read: [velocity]}
  imu: {topic: /imu, read: [gyro, gravity]}
  commands:
    /forward_effort_controller/commands:
      type: Float64MultiArray
      mode: effort
      actions:  # in the order of the controller's `joints` parameter
        left: {low: -0.3, high: 0.3}
        right: {low: -0.3, high: 0.3}
