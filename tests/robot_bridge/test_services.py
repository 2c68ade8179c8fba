"""The commands and the restart policy of the systemd units in examples/."""

import configparser
import shlex
import socket
import subprocess
import sys

import pytest

from tests.support.harness import REPOSITORY_ROOT

pytestmark = pytest.mark.realtime


def load_unit(name):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(REPOSITORY_ROOT / "examples" / name)
    return unit


def start_controller_unit(harness):
    """Run the unit's commands as systemd does, with the test's directory in place of /opt/ontick."""
    service = load_unit("ontick.service")["Service"]

    def get_command(key):
        command = service[key].replace("/opt/ontick/.venv", sys.prefix)
        return shlex.split(command.replace("/opt/ontick", str(harness.directory)))

    if "ExecStartPre" in service:
        subprocess.run(get_command("ExecStartPre"), cwd=harness.directory, check=True)
    return harness.start(*get_command("ExecStart"), cwd=harness.directory, stderr=subprocess.PIPE)


@pytest.fixture
def install_directory(harness):
    (harness.directory / "policy.onnx").symlink_to(harness.echo_policy)
    (harness.directory / "rotate_recording.py").symlink_to(REPOSITORY_ROOT / "examples/rotate_recording.py")
    return harness.directory


def test_controller_unit_restarts_until_its_address_can_be_bound(harness, install_directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        endpoint = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        (install_directory / "serve.yaml").write_text(f"endpoint: {endpoint}")
        process = start_controller_unit(harness)
        exit_status = process.wait(30)
    assert "in use" in process.stderr.read()
    unit = load_unit("ontick.service")
    assert exit_status != 0
    assert unit["Service"]["Restart"] == "on-failure"
    assert str(exit_status) not in unit["Service"].get("RestartPreventExitStatus", "").split()
    assert unit["Unit"]["StartLimitIntervalSec"] == "0"


def test_controller_unit_starts_when_its_recording_exists_and_keeps_every_recording(
    harness, install_directory
):
    (install_directory / "serve.yaml").write_text("record: run.mcap")
    recording = install_directory / "run.mcap"
    recording.write_bytes(b"an earlier recording")
    expected_contents = []
    for _ in range(2):
        expected_contents.append(recording.read_bytes())
        process = start_controller_unit(harness)
        assert process.stderr.readline().startswith("serving")
        process.terminate()
        assert process.wait(30) == 0
    assert [path.read_bytes() for path in sorted(install_directory.glob("run-*.mcap"))] == expected_contents
