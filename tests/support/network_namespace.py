"""Network namespaces, so that DDS traffic in tests and benchmarks reaches no other program."""

import os
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.waiting import wait_until

_THREAD_NAMESPACE = Path("/proc/thread-self/ns/net")
HOST_INTERFACE = "host0"
ROBOT_INTERFACE = "robot0"


def run_ip(*arguments, prefix=()):
    return subprocess.check_output([*prefix, "ip", *map(str, arguments)], text=True)


@contextmanager
def enter_new_namespace():
    """Move this thread, and what it starts, into a namespace that has only loopback. It needs root."""
    with _THREAD_NAMESPACE.open() as previous_namespace:
        os.unshare(os.CLONE_NEWNET)
        try:
            run_ip("link", "set", "lo", "up")
            yield
        finally:
            os.setns(previous_namespace.fileno(), os.CLONE_NEWNET)


class RobotLink(ExitStack):
    """Enters a new namespace, which a virtual cable joins to a second one, the robot's."""

    def __enter__(self):
        super().__enter__()
        self.enter_context(enter_new_namespace())
        with enter_new_namespace():
            robot_namespace = self.enter_context(_THREAD_NAMESPACE.open())
        namespace_path = f"/proc/{os.getpid()}/fd/{robot_namespace.fileno()}"
        self.robot_prefix = ["nsenter", f"--net={namespace_path}"]
        """Runs a command in the robot's namespace."""
        run_ip(
            "link", "add", HOST_INTERFACE, "type", "veth", "peer", ROBOT_INTERFACE, "netns", namespace_path
        )
        run_ip("address", "add", "10.0.0.1/24", "dev", HOST_INTERFACE)
        run_ip("address", "add", "10.0.0.2/24", "dev", ROBOT_INTERFACE, prefix=self.robot_prefix)
        run_ip("link", "set", HOST_INTERFACE, "up")
        self.set_connected(True)
        # The kernel marks a link as running up to a second later, and Fast DDS ignores it until then.
        wait_until(lambda: "state UP" in run_ip("link", "show", ROBOT_INTERFACE, prefix=self.robot_prefix))
        return self

    def set_connected(self, is_connected):
        """Plug or unplug the cable. Unplugged, the host's interface has no carrier."""
        run_ip("link", "set", ROBOT_INTERFACE, "up" if is_connected else "down", prefix=self.robot_prefix)
