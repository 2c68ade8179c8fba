"""The board driver against the compiled firmware, with an Arduino's automatic reset and bootloader."""

import shutil
import termios
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest

from examples.emulators import board as emulated
from examples.emulators.cable import CONTROL_FLAGS, Cable
from ontick.core.config.conversion import convert_settings
from ontick.robot_bridge.drivers.board.driver import BoardDriver
from ontick.robot_bridge.drivers.config import BoardConfig
from tests.robot_bridge.emulation import StaticBody, run_in_thread
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.realtime, pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")]


@contextmanager
def run_board(port, baud=1_000_000, reading_count=1, hang_up_on_close=False):
    """Yield the config, the emulated board, its body and its cable."""
    readings = {f"sensor{index}": {"unit": "m"} for index in range(reading_count)}
    actions = {"motor": {"unit": "m", "low": -1, "high": 1}}
    config = convert_settings(
        {"port": str(port), "baud": baud, "readings": readings, "actions": actions}, BoardConfig
    )
    body = StaticBody()
    with ExitStack() as stack:
        cable = stack.enter_context(Cable(port, baud, hang_up_on_close=hang_up_on_close))
        board = emulated.EmulatedBoard(config, body, cable)
        stack.enter_context(run_in_thread(board, body, cable))
        yield config, board, body, cable


def test_only_the_first_open_resets_the_board(tmp_path, monkeypatch):
    monkeypatch.setattr(emulated, "BOOTLOADER_WAIT_S", 0)
    with run_board(tmp_path / "port", hang_up_on_close=True) as (config, board, _, cable):
        for _ in range(3):
            BoardDriver(config, "brake").close()
            wait_until(lambda: not cable.is_open)
        assert board.reset_count == 1


@pytest.mark.parametrize("reset_is_expected", [True, False])
def test_handshake_lets_a_mega_leave_its_bootloader(tmp_path, reset_is_expected):
    with run_board(tmp_path / "port", hang_up_on_close=True) as (config, board, body, cable):
        if not reset_is_expected:  # as after `stty -hupcl`: the first HELLO then reaches the bootloader
            attributes = termios.tcgetattr(cable.descriptor)
            attributes[CONTROL_FLAGS] &= ~termios.HUPCL
            termios.tcsetattr(cable.descriptor, termios.TCSANOW, attributes)
        body["sensor0"] = 0.5
        with closing(BoardDriver(config, "brake")) as driver:
            assert driver.read() == [0.5]
        assert board.reset_count == 1


def test_reply_timeout_covers_the_transmission_time(tmp_path):
    with (
        run_board(tmp_path / "port", baud=9600, reading_count=32) as (config, _, _, cable),
        closing(BoardDriver(config, "brake")) as driver,
    ):
        driver.pace(0.25, 2)
        cable.faults.extend(["intact"] * 100)
        assert driver.read() is not None
        assert len(cable.faults) == 99


def test_rehearsal_moves_nothing_on_a_board_that_another_process_left_enabled(tmp_path):
    with run_board(tmp_path / "port") as (config, _, body, _):
        with closing(BoardDriver(config, "hold")) as driver:
            driver.pace(1, 60)
            driver.read()
            driver.apply(np.array([0.5]))
        with closing(BoardDriver(config, "hold")) as driver:
            for _ in range(15):
                driver.rehearse()
        assert body.targets == {"motor": 0.5}
