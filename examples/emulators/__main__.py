"""python -m examples.emulators TASK_FILE ROBOT_FILE [KEY=VALUE ...]

Emulates the device that the robot's config describes, with that config's calibration and baud rate.
"""

import argparse
import signal
import sys
from pathlib import Path

from examples.emulators.body import EmulatedRobot
from examples.emulators.devices import run_device
from ontick.core.config.conversion import convert_settings
from ontick.core.config.yaml_loader import load_yaml, merge_mappings, parse_overrides
from ontick.robot_bridge.factory import HardwareConfig

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("task")
parser.add_argument("robot")
parser.add_argument("overrides", nargs="*", help="changes to the robot's config")
parser.add_argument("--start", nargs="*", default=[], metavar="SIGNAL=VALUE", help="the initial state")
parser.add_argument(
    "--pushes",
    nargs="*",
    default=[],
    metavar="AFTER_S=SPEED",
    help="velocity added to the base, timed from the first motion",
)
parser.add_argument(
    "--hidden",
    nargs="*",
    default=[],
    metavar="KEY=VALUE",
    help="changes to the task file, for the body alone",
)
parser.add_argument("--noise", nargs="*", default=[], metavar="SIGNAL=STD", help="Gaussian sensor noise")
parser.add_argument("--quantum", nargs="*", default=[], metavar="SIGNAL=STEP", help="a sensor's resolution")
parser.add_argument("--delay-s", type=float, default=0.0, help="from a command's arrival to its effect")
arguments = parser.parse_args()

data = merge_mappings(load_yaml(arguments.robot), parse_overrides(arguments.overrides))
config = convert_settings(data, HardwareConfig)
pushes = [tuple(map(float, push.split("="))) for push in arguments.pushes]
body = EmulatedRobot(
    arguments.task,
    parse_overrides(arguments.start),
    pushes,
    hidden=parse_overrides(arguments.hidden),
    noise_std=parse_overrides(arguments.noise, nested=False),
    quanta=parse_overrides(arguments.quantum, nested=False),
    delay_s=arguments.delay_s,
)
for signal_number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(signal_number, lambda *_: sys.exit())
run_device(config, Path(arguments.robot).parent, body)
