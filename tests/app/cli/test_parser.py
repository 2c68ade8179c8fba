import pytest

from ontick.cli.parser import Parser
from ontick.sim_bridge.simulator.simulated_robot import SimConfig


def parse_settings(*arguments):
    parser = Parser("sim", "", arguments)
    parser.add_settings(SimConfig)
    return parser.parse().settings


@pytest.mark.parametrize("name", ["cart #2", "null", "[left]", "a: b"])
def test_name_is_taken_as_it_is_typed(name):
    assert parse_settings("--name", name) == parse_settings(f"name={name}") == {"name": name}


def test_command_flag_may_be_repeated():
    assert parse_settings("--command", "vx=1", "--command", "arm.x=2") == {
        "command": {"vx": "1", "arm.x": "2"}
    }
