"""A ROS 2 node that simulates the balancer in MuJoCo, with the topics of ros2_control. It needs no ontick.

Like a forward controller, it keeps its last command for ever. The robot is held until the first command.
"""

import signal
import time
from contextlib import suppress
from pathlib import Path

import mujoco
import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Float64MultiArray

URDF_PATH = Path(__file__).parents[1] / "balancer/balancer.urdf"
COMMANDED_JOINTS = ["left", "right"]
PUBLISHED_JOINTS = ["right", "left"]
PUBLISH_INTERVAL_S = 0.005
MAX_CATCH_UP_S = 0.01
WHEEL_RADIUS_M = 0.05
START_PITCH_RAD = 0.05


def build_model():
    spec = mujoco.MjSpec.from_file(str(URDF_PATH))
    spec.compiler.fusestatic = False
    spec.option.timestep = 0.001
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    body = spec.body("body")
    body.pos = [0, 0, WHEEL_RADIUS_M]
    mujoco.mju_axisAngle2Quat(body.quat, [0, 1, 0], START_PITCH_RAD)
    body.add_freejoint(name="base")
    for name in COMMANDED_JOINTS:
        spec.joint(name).armature = 3e-4
    return spec.compile()


class BalancerNode(Node):
    def __init__(self):
        super().__init__("balancer")
        self._model = build_model()
        self._data = mujoco.MjData(self._model)
        self._is_released = False
        self._simulated_until_s = time.monotonic()
        self._joint_publisher = self.create_publisher(JointState, "/joint_states", 1)
        self._imu_publisher = self.create_publisher(Imu, "/imu", 1)
        self.create_subscription(
            Float64MultiArray, "/forward_effort_controller/commands", self._set_efforts, 1
        )
        self.create_timer(PUBLISH_INTERVAL_S, self._publish_state)

    def _set_efforts(self, message):
        self._advance_simulation()
        self._is_released = True
        for name, effort in zip(COMMANDED_JOINTS, message.data, strict=True):
            self._data.joint(name).qfrc_applied = effort

    def _advance_simulation(self):
        """Follow the wall clock. Time in which this process did not run is skipped."""
        now_s = time.monotonic()
        self._simulated_until_s = max(self._simulated_until_s, now_s - MAX_CATCH_UP_S)
        while self._simulated_until_s < now_s:
            self._simulated_until_s += self._model.opt.timestep
            if self._is_released:
                mujoco.mj_step(self._model, self._data)

    def _publish_state(self):
        self._advance_simulation()
        joints = [self._data.joint(name) for name in PUBLISHED_JOINTS]
        state = JointState(name=PUBLISHED_JOINTS)
        state.position = [joint.qpos[0] for joint in joints]
        state.velocity = [joint.qvel[0] for joint in joints]
        imu = Imu()
        state.header.stamp = imu.header.stamp = self.get_clock().now().to_msg()
        base = self._data.joint("base")
        imu.orientation.w, imu.orientation.x, imu.orientation.y, imu.orientation.z = base.qpos[3:].tolist()
        imu.angular_velocity.x, imu.angular_velocity.y, imu.angular_velocity.z = base.qvel[3:].tolist()
        imu.linear_acceleration_covariance[0] = -1
        self._joint_publisher.publish(state)
        self._imu_publisher.publish(imu)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), rclpy.init(signal_handler_options=SignalHandlerOptions.NO):
        rclpy.spin(BalancerNode())
