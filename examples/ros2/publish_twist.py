"""python publish_twist.py SPEED: publishes that forward speed on /cmd_vel, at 10 Hz."""

import signal
import sys
from contextlib import suppress

import rclpy
from geometry_msgs.msg import Twist, Vector3
from rclpy.signals import SignalHandlerOptions

twist = Twist(linear=Vector3(x=float(sys.argv[1])))
signal.signal(signal.SIGTERM, signal.default_int_handler)
with suppress(KeyboardInterrupt), rclpy.init(signal_handler_options=SignalHandlerOptions.NO):
    node = rclpy.create_node("teleoperation")
    publisher = node.create_publisher(Twist, "/cmd_vel", 1)
    node.create_timer(0.1, lambda: publisher.publish(twist))
    rclpy.spin(node)
