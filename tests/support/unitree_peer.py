"""python -m tests.support.unitree_peer ROBOT INTERFACE: a Go2 or a G1 that records its motor commands.

Its messages are packed by byte offset, and its CRC is computed bit by bit, independently of the driver's.
Like Unitree's simulator, it keeps its last command for ever. Each line of its input is a JSON object that
updates `settings`, and it answers with that command.
"""

import json
import select
import struct
import sys
import time
from functools import cache

from ontick.robot_bridge.drivers.dds.config import DdsConfig
from ontick.robot_bridge.drivers.dds.network import get_network
from ontick.robot_bridge.drivers.unitree.motion_service import REQUEST_TOPIC, RESPONSE_TOPIC
from ontick.robot_bridge.drivers.unitree.topics import COMMAND_TOPICS, STATE_TOPICS

CDR_HEADER = b"\0\1\0\0"
# Native alignment of a flat format is CDR's. A C struct also pads its nested structs, which is `0I` here.
STATE_FORMATS = {
    "go2": ("4B4IH13fB", "B7fB3I", "4BiH4B15H8hI40sBf2B2f4H2I", 20),
    "g1": ("2I2BI13fh", "B4f2hf7I", "40s5I", 35),
}
COMMAND_FORMATS = {"go2": ("4B4IH", "B5f3I", "59BII", 20), "g1": ("2B", "B5fI", "5I", 35)}
CHECK_MODE_API_ID = 1001

settings = {
    "quaternion_wxyz": [1, 0, 0, 0],
    "buttons": 0,
    "sticks": {"lx": 0, "rx": 0, "ry": 0, "ly": 0},
    "mode_machine": 5,
    "mode_pr": 0,
    "temperatures": [30, 40],
    "is_tick_frozen": False,
    "motion_service": "",  # None makes the switcher silent
    "is_competing": False,
}


def compute_bitwise_crc(data):
    crc = 0xFFFFFFFF
    for (word,) in struct.iter_unpack("<I", data):
        crc ^= word
        for _ in range(32):
            crc = (crc << 1 ^ (0x04C11DB7 if crc >> 31 else 0)) & 0xFFFFFFFF
    return crc


def pack_state(robot, tick):
    """Motor i has the position i / 100, the velocity i / 10 and the torque i."""
    head_format, motor_format, tail_format, slot_count = STATE_FORMATS[robot]
    sticks = settings["sticks"]
    remote = struct.pack(
        "<2xH5f", settings["buttons"], sticks["lx"], sticks["rx"], sticks["ry"], 0, sticks["ly"]
    )
    imu = [*settings["quaternion_wxyz"], 1, 2, 3, 4, 5, 6, 0, 0, 0, 0]
    if robot == "go2":
        head, motor_tail, tail = [0] * 9, [0] * 7, [*[0] * 33, tick, remote, *[0] * 12]
    else:
        head = [0, 0, settings["mode_pr"], settings["mode_machine"], tick]
        motor_tail, tail = [*settings["temperatures"], *[0] * 8], [remote, *[0] * 5]
    motors = [value for i in range(slot_count) for value in (1, i / 100, i / 10, 0, i, *motor_tail)]
    return CDR_HEADER + struct.pack(
        head_format + motor_format * slot_count + tail_format, *head, *imu, *motors, *tail
    )


@cache
def unpack_command(robot, payload):
    """Return the header's fields, and each slot's mode, q, dq, tau, kp and kd. A wrong CRC is an error."""
    head_format, motor_format, tail_format, slot_count = COMMAND_FORMATS[robot]
    values = struct.unpack_from(
        head_format + motor_format * slot_count + tail_format, payload, len(CDR_HEADER)
    )
    c_struct = struct.pack(head_format + f"0I{motor_format}" * slot_count + tail_format, *values)
    assert values[-1] == compute_bitwise_crc(c_struct[:-4])
    head_count, slot_width = (9, 9) if robot == "go2" else (2, 7)
    starts = range(head_count, head_count + slot_width * slot_count, slot_width)
    return {"head": values[:head_count], "motors": [values[start : start + 6] for start in starts]}


def pack_response(request):
    request_id, api_id = struct.unpack_from("<2q", request, len(CDR_HEADER))
    assert api_id == CHECK_MODE_API_ID, "the driver must not change the robot's mode"
    data = json.dumps({"form": "0", "name": settings["motion_service"]}).encode() + b"\0"
    return CDR_HEADER + struct.pack(f"2qiI{len(data)}sI", request_id, api_id, 0, len(data), data, 0)


def take_payloads(reader):
    return [sample.payload for sample in reader.take() if sample.sample_info.valid_data]


def run_peer(robot, interface):
    network = get_network(DdsConfig(interface=interface))
    state_writer = network.create_writer(STATE_TOPICS[robot])
    competing_writer = network.create_writer(COMMAND_TOPICS[robot])
    response_writer = network.create_writer(RESPONSE_TOPIC)
    command_reader = network.create_reader(COMMAND_TOPICS[robot], 1)
    request_reader = network.create_reader(REQUEST_TOPIC, 1)
    command, since_s, tick = None, 0, 1
    while True:
        tick += not settings["is_tick_frozen"]
        state_writer.publish(pack_state(robot, tick))
        for payload in take_payloads(command_reader):
            if payload != command:
                command, since_s = payload, time.monotonic()
        for request in take_payloads(request_reader):
            if settings["motion_service"] is not None:
                response_writer.publish(pack_response(request))
        if settings["is_competing"]:
            competing_writer.publish(CDR_HEADER + bytes(1000))
        if select.select([sys.stdin], [], [], 0.005)[0]:
            if not (line := sys.stdin.readline()):
                return
            settings.update(json.loads(line))
            record = (
                {"rt/lowcmd": {"values": unpack_command(robot, command), "since_s": since_s}}
                if command
                else {}
            )
            print(json.dumps(record), flush=True)


if __name__ == "__main__":
    run_peer(*sys.argv[1:])
