"""An rclpy node that records commands. It runs in ROS's environment, under `tests.support.dds_peers`.

Each line of its input is a JSON object that updates `settings`. It answers with the commands that it has.
"""

import json
import os
import sys
import threading
import time

import rclpy
from geometry_msgs.msg import Twist, Vector3
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Float64MultiArray

settings = {
    # Each group is a message of its own, with a position, a velocity and an effort for each joint.
    "joint_groups": [
        {"unused": [9, 9, 9], "wheel": [0.1, 0.2, 0.3], "elbow": [0.4, 0.5, 0.6]},
        {"slider": [0.7, 0.8, 0.9]},
    ],
    "has_effort": True,
    "is_stamp_frozen": False,
    "orientation_xyzw": [0, 0, 0, 1],
    "has_orientation": True,
    "competing_command": None,
}
commands = {}
"""For each topic, the newest values and the time since when they have been the same."""


class PeerNode(Node):
    def __init__(self):
        super().__init__("peer")
        self._stamp = self.get_clock().now().to_msg()
        self._joint_publisher = self.create_publisher(JointState, "/joint_states", 10)
        self._imu_publisher = self.create_publisher(Imu, "/imu", qos_profile_sensor_data)
        self._competing_publisher = self.create_publisher(Float64MultiArray, "/velocities", 1)
        self._subscribe(
            Float64MultiArray, "/velocities", lambda array: list(array.data), qos_profile_sensor_data
        )
        self._subscribe(Float64MultiArray, "/positions", lambda array: list(array.data), 1)
        self._subscribe(
            JointState, "/efforts", lambda state: dict(zip(state.name, state.effort, strict=True)), 1
        )
        self._subscribe(Twist, "/cmd_vel", lambda twist: [twist.linear.x, twist.linear.y, twist.angular.z], 1)
        self.create_timer(0.01, self._publish_messages)

    def _subscribe(self, message_type, topic, decode_message, qos):
        def record_command(message):
            values = decode_message(message)
            if topic not in commands or commands[topic]["values"] != values:
                commands[topic] = {"values": values, "since_s": time.monotonic()}

        self.create_subscription(message_type, topic, record_command, qos)

    def _publish_messages(self):
        if not settings["is_stamp_frozen"]:
            self._stamp = self.get_clock().now().to_msg()
        for group in settings["joint_groups"]:
            positions, velocities, efforts = (
                [float(x) for x in row] for row in zip(*group.values(), strict=True)
            )
            state = JointState(name=list(group), position=positions, velocity=velocities)
            state.effort = efforts if settings["has_effort"] else []
            state.header.stamp = self._stamp
            self._joint_publisher.publish(state)
        imu = Imu(
            angular_velocity=Vector3(x=1.0, y=2.0, z=3.0), linear_acceleration=Vector3(x=4.0, y=5.0, z=6.0)
        )
        imu.header.frame_id = "imu"
        for axis, value in zip("xyzw", settings["orientation_xyzw"], strict=True):
            setattr(imu.orientation, axis, float(value))
        imu.orientation_covariance[0] = 0 if settings["has_orientation"] else -1
        self._imu_publisher.publish(imu)
        if data := settings["competing_command"]:
            self._competing_publisher.publish(Float64MultiArray(data=data))


def answer_requests():
    for line in sys.stdin:
        settings.update(json.loads(line))
        print(json.dumps(commands.copy()), flush=True)
    os._exit(0)


rclpy.init()
node = PeerNode()
threading.Thread(target=answer_requests, daemon=True).start()
rclpy.spin(node)
