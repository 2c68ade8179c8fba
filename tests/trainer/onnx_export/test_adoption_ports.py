"""Any valid shape of a model's ports is adopted, or rejected with its true cause."""

import numpy as np
import onnx
import pytest

from ontick import BadInput
from tests.support.onnx_models import adopt_with_spec, compute_actions, write_linear_onnx, write_onnx

WEIGHTS = [0.5, -0.25, 1]
DOT = "y = MatMul(x, w)"


@pytest.mark.parametrize(
    "graph_text",
    [
        f"(float[3] x) => (float y) {{ {DOT} }}",
        f"(float[N] x) => (float y) {{ {DOT} }}",
        f"(float[1,3] x) => (float[1] y) {{ {DOT} }}",
        f"(float[N,D] x) => (float[N] y) {{ {DOT} }}",
        f"(float[N,T,3] x) => (float[N,T] y) {{ {DOT} }}",
        f"(float[] x) => (float[] y) {{ {DOT} }}",
        f"(double[N,3] d) => (float[N] y) {{ x = Cast<to=1>(d) {DOT} }}",
        f"(float[1,3] b) => (float y) <int64[1] s = {{3}}> {{ x = Reshape(b, s) {DOT} }}",
        f"(float[N,3] b) => (float[1] y) {{ x = ReduceMean<axes=[0]>(b) {DOT} }}",
        f"(float[N,2] angle, float[N,1] speed) => (float[N] y) {{ x = Concat<axis=1>(angle, speed) {DOT} }}",
        f"(float[N,3] x) => (float[N] y, float[N] sample) {{ {DOT} sample = RandomNormalLike(y) }}",
    ],
    ids=lambda text: text.partition(" {")[0],
)
def test_each_row_gets_its_own_action(tmp_path, graph_text):
    policy = adopt_with_spec(write_onnx(tmp_path / "model.onnx", graph_text, w=WEIGHTS), "task: pendulum")
    assert compute_actions(policy, [[1, 0, 1], [0, 1, 0]]).tolist() == [[1.5], [-0.25]]


def test_terms_can_name_the_input_that_they_feed(tmp_path):
    graph_text = (
        f"(float[N,1] speed, float[N,D] angle) => (float[N] y) {{ x = Concat<axis=1>(angle, speed) {DOT} }}"
    )
    spec = """
    task: pendulum
    inputs:
      - {source: robot, names: [angle_cos, angle_sin], input: angle}
      - {source: robot, names: [angular_velocity], input: speed}
    """
    policy = adopt_with_spec(write_onnx(tmp_path / "model.onnx", graph_text, w=WEIGHTS), spec)
    assert compute_actions(policy, [[1, 2, 1]]).tolist() == [[1]]


@pytest.mark.parametrize("actions", ["", "actions: {names: [force]}"])
def test_index_selects_a_level_of_the_tasks_action(tmp_path, actions):
    graph_text = "(float[N,4] x) => (int64[N] y) { q = MatMul(x, w) y = ArgMax<axis=1, keepdims=0>(q) }"
    model = write_onnx(tmp_path / "model.onnx", graph_text, w=[[0, 0], [0, 0], [-1, 1], [0, 0]])
    policy = adopt_with_spec(model, f"task: cartpole\n{actions}")
    assert compute_actions(policy, [[0, 0, -1, 0], [0, 0, 1, 0]]).tolist() == [[-10], [10]]


@pytest.mark.parametrize(
    ("graph_text", "message"),
    [
        (
            "(float[N,3] x) => (float[N] y) { m = MatMul(x, w) n = RandomNormalLike(m) y = Add(m, n) }",
            "the model is random .*RandomNormalLike.*; export it deterministically",
        ),
        (
            f"(float[4,3] x) => (float[4] y) {{ {DOT} }}",
            r"add up to 3 numbers, but the model takes 12: x \[4, 3\]",
        ),
        (f"(float[N,3] x, float[N,8] h) => (float[N] y) {{ {DOT} }}", "list a recurrent input under state"),
        ("(float[N,3] x) => (float[N,3] y) { y = Mul(x, w) }", "its output has 3 values, expected 1"),
        ("(string[N,3] x) => (float[N,3] y) { y = Cast<to=1>(x) }", "input 'x' has the element type string"),
        ("(float[N,3] x) => (seq(float[N,3]) y) { y = SequenceConstruct(x) }", "output 'y' is a sequence"),
    ],
    ids=["random", "fixed batch", "unlisted state", "output size", "text", "sequence"],
)
def test_unusable_model_is_rejected_with_its_cause(tmp_path, graph_text, message):
    with pytest.raises(BadInput, match=message):
        adopt_with_spec(write_onnx(tmp_path / "model.onnx", graph_text, w=WEIGHTS), "task: pendulum")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "spec.yaml"]


def test_truncated_external_weights_are_named(tmp_path):
    path = write_linear_onnx(tmp_path / "model.onnx", np.ones((3, 1)))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="model.onnx.data", size_threshold=0)
    (tmp_path / "model.onnx.data").write_bytes(bytes(5))
    with pytest.raises(BadInput, match="not a whole ONNX model"):
        adopt_with_spec(path, "task: pendulum")
