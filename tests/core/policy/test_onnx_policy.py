import json
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pytest

import ontick
from ontick import BadInput
from ontick.core.policy.onnx_policy import Policy
from tests.support.onnx_models import write_100_mb_policy


@pytest.fixture
def model(delayed_run):
    return onnx.load(delayed_run / "policy.onnx")


def edit_contract(model, **changes):
    model.metadata_props[0].value = json.dumps(json.loads(model.metadata_props[0].value) | changes)
    return model.SerializeToString()


def test_file_runs_in_bare_onnxruntime_and_stays_within_bounds(delayed_run):
    session = onnxruntime.InferenceSession(delayed_run / "policy.onnx")
    assert [(port.name, port.shape) for port in session.get_inputs()] == [
        ("observation", ["batch", 3]),
        ("history", ["batch", 3]),
    ]
    extreme_inputs = np.random.default_rng(0).normal(0, 1e4, (2, 500, 3)).astype(np.float32)
    (action,) = session.run(None, {"observation": extreme_inputs[0], "history": extreme_inputs[1]})
    assert action.shape == (500, 1)
    assert action.dtype == np.float32
    assert np.abs(action).max() <= 2


def test_file_is_self_contained_has_a_fixed_opset_and_holds_no_paths(delayed_run, model):
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)
    assert b".py" not in model.SerializeToString()
    assert [path.name for path in delayed_run.glob("policy*")] == ["policy.onnx"]


def test_contract_records_how_it_was_trained(delayed_run):
    contract = ontick.inspect(delayed_run / "policy.onnx")
    assert (contract.task, contract.rate_hz, contract.learner) == ("pendulum", 20, "naf-peaks")
    assert (contract.trained_with.delay_s, contract.trained_with.noise_std) == (0.125, 0.01)
    assert contract.actions == (ontick.Channel("torque", "N m", -2, 2),)


def test_action_does_not_depend_on_the_batch_that_it_is_in(delayed_run):
    policy = Policy.load(delayed_run / "policy.onnx")
    inputs = np.random.default_rng(0).normal(size=(37, 6)).astype(np.float32)
    batched_actions = policy(inputs)[0].copy()
    np.testing.assert_array_equal(batched_actions, [policy(row[None])[0][0].copy() for row in inputs])


def test_changed_weights_are_detected_at_load(model):
    weights = max(model.graph.initializer, key=lambda initializer: len(initializer.raw_data))
    weights.raw_data = (np.frombuffer(weights.raw_data, "f4") * np.float32(1.01)).tobytes()
    with pytest.raises(BadInput, match="off by"):
        Policy(model.SerializeToString())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "policy format 2"),
        ({"samples": []}, "no samples"),
        ({"rate_hz": 0}, "contract is damaged"),
        ({"history": {"count": 0}, "samples": []}, "the graph takes"),
    ],
)
def test_invalid_contract_is_rejected(model, changes, message):
    with pytest.raises(BadInput, match=message):
        Policy(edit_contract(model, **changes))


def test_task_named_in_the_file_is_never_imported(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "planted.py").write_text("open('ran', 'w')")
    (tmp_path / "policy.onnx").write_bytes(edit_contract(model, task="planted:TASK"))
    with pytest.raises(BadInput, match="needs --task"):
        ontick.eval("policy.onnx")
    assert not (tmp_path / "ran").exists()


def test_telemetry_is_off_before_onnxruntime_loads():
    code = """
import os, sys
class Spy:
    def find_spec(self, name, *_):
        if name == "onnxruntime": print(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.meta_path.insert(0, Spy())
os.environ.pop("ORT_DISABLE_TELEMETRY")
import ontick; ontick.inspect
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1"]


def test_large_policy_is_never_held_as_python_bytes(tmp_path):
    """Python frees a bytes object, and onnxruntime copies one, while holding the GIL."""
    path = write_100_mb_policy(tmp_path / "large.onnx")
    tracemalloc.start()
    try:
        policy = Policy.load(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert policy(np.ones((1, 1), np.float32))[0].item() == 1
    assert peak_bytes < 10_000_000
