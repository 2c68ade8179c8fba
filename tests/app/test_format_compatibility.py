"""Files in each released format. They are never made again: every later version must still open them."""

import shutil

import pytest

import ontick
from tests.support.harness import REPOSITORY_ROOT


@pytest.fixture
def stored_directory(tmp_path):
    return shutil.copytree(REPOSITORY_ROOT / "tests/stored/1", tmp_path / "stored")


def test_policy_opens_and_acts_as_it_did(stored_directory):
    assert ontick.inspect(stored_directory / "run/policy.onnx").history.count == 1


def test_run_directory_exports_the_same_policy_and_resumes(stored_directory, tmp_path):
    ontick.export(stored_directory / "run", out=tmp_path / "again.onnx")
    assert ontick.replay(stored_directory / "run.mcap", policy=tmp_path / "again.onnx").differing_ticks == 0
    result = ontick.train(
        stored_directory / "run/config.yaml", out=stored_directory / "run", resume=True, train_s=12
    )
    assert result.env_steps == 600


def test_recording_replays(stored_directory):
    result = ontick.replay(stored_directory / "run.mcap")
    assert (result.ticks, result.differing_ticks, result.complete) == (9, 0, True)


@pytest.mark.parametrize(("name", "text"), [("margin", "<td>38.3 ms</td>"), ("study", "1 of 1 runs")])
def test_result_opens(stored_directory, name, text):
    assert text in ontick.report(stored_directory / name).read_text()
