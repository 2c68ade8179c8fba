import collections
import math
import warnings

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch

import ontick
from ontick import BadInput
from ontick.controller.config import ServeConfig
from ontick.controller.policy_runner import PolicyRunner
from ontick.core.policy.onnx_policy import Actor, Policy
from tests.support.harness import REPOSITORY_ROOT

LEGGED_SPEC = (REPOSITORY_ROOT / "examples/legged.yaml").read_text()


def export_onnx(module, path, *examples, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # these libraries' own guides still use the older exporter
        torch.onnx.export(module.eval(), examples, path, dynamo=False, **options)
    return path


def adopt_model(directory, model, spec):
    (directory / "spec.yaml").write_text(spec)
    ontick.adopt(model, directory / "spec.yaml", out=directory / "policy.onnx")
    return directory / "policy.onnx"


class DeterministicPolicy(torch.nn.Module):
    def __init__(self, module, *flags):
        super().__init__()
        self.module = module
        self.flags = flags

    def forward(self, observation):
        return self.module(observation, *self.flags)


@pytest.mark.parametrize(
    ("algorithm", "env_id", "select_module", "spec"),
    [
        (sb3.PPO, "Pendulum-v1", lambda policy: DeterministicPolicy(policy, True), "task: pendulum"),
        (
            sb3.SAC,
            "Pendulum-v1",
            lambda policy: DeterministicPolicy(policy.actor, True),
            "task: pendulum\nactions: {scale: 2}",
        ),
        (sb3.PPO, "CartPole-v1", lambda policy: DeterministicPolicy(policy, True), "task: cartpole"),
        (sb3.DQN, "Acrobot-v1", lambda policy: policy.q_net, "task: acrobot"),
    ],
    ids=["ppo", "sac", "ppo-discrete", "dqn"],
)
def test_stable_baselines3_policy_acts_as_predict_does(tmp_path, algorithm, env_id, select_module, spec):
    model = algorithm("MlpPolicy", env_id, seed=0)
    for weight in model.policy.parameters():  # large enough to reach the bounds
        weight.data += 0.1 * torch.randn_like(weight)
    observations = (
        np.random.default_rng(0).normal(0, 2, (300, *model.observation_space.shape)).astype(np.float32)
    )
    path = adopt_model(
        tmp_path,
        export_onnx(select_module(model.policy), tmp_path / "sb3.onnx", torch.tensor(observations[:1])),
        spec,
    )
    expected = model.predict(observations, deterministic=True)[0]
    if expected.ndim == 1:
        expected = np.array([[-10], [10]] if env_id == "CartPole-v1" else [[-1], [0], [1]])[expected]
    assert len(np.unique(expected)) > 1
    np.testing.assert_allclose(Policy.load(path)(observations)[0], expected, atol=2e-5)
    assert ontick.run(path, clock="lockstep").returns == ontick.eval(path, episodes=1).returns


class RecurrentPolicy(torch.nn.Module):
    """As rsl_rl's and Isaac Lab's exporters wrap an LSTM."""

    def __init__(self):
        super().__init__()
        self.rnn = torch.nn.LSTM(50, 16, num_layers=2)
        self.actor = torch.nn.Linear(16, 3)

    def forward(self, observation, hidden_state, cell_state):
        features, (hidden_state, cell_state) = self.rnn(observation.unsqueeze(0), (hidden_state, cell_state))
        return 30 * self.actor(features.squeeze(0)), hidden_state, cell_state


def run_reference_loop(run_network, observations, commands):
    """Yield the actions of a hand-written deployment loop, which shares no code with the adopted policy."""
    default_pose = np.array([0.1, 0.8, -1.5])
    last_output = np.zeros(3)
    frames = collections.defaultdict(list)
    for tick, (observation, (vx, wz)) in enumerate(zip(observations, commands, strict=True)):

        def stack_frames(name, value):
            frames[name] = [*(frames[name] or [value] * 3)[1:], value]
            return np.concatenate(frames[name])

        phase = 2 * math.pi * tick * 0.02 / 0.7
        inputs = np.concatenate(
            [
                stack_frames("gyro", observation[0:3] * 0.25),
                stack_frames("gravity", observation[3:6]),
                [2 * vx, 0.25 * wz],
                stack_frames("joints", observation[6:9] - default_pose),
                stack_frames("speeds", observation[9:12].clip(-10, 10) * 0.05),
                stack_frames("last", last_output),
                [math.sin(phase), math.cos(phase), 0.3],
            ]
        )
        last_output = (
            run_network(torch.tensor(inputs[None], dtype=torch.float32))[0].detach().numpy().clip(-3, 3)
        )
        yield np.clip(default_pose + 0.25 * last_output, [-0.6, -0.7, -2.7], [0.6, 3.4, -0.9])


def export_feedforward_model(directory, **options):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(50, 32), torch.nn.ELU(), torch.nn.Linear(32, 3))
    network[2].weight.data *= 4
    return network, export_onnx(
        network, directory / "model.onnx", torch.zeros(1, 50), input_names=["obs"], **options
    )


@pytest.mark.parametrize("kind", ["batch-of-one", "any-batch", "recurrent"])
def test_policy_of_isaac_labs_shape_matches_a_hand_written_loop_for_1000_ticks(tmp_path, kind):
    spec = LEGGED_SPEC
    if kind == "recurrent":
        torch.manual_seed(0)
        module = RecurrentPolicy()
        recurrent_state = [torch.zeros(2, 1, 16), torch.zeros(2, 1, 16)]
        names = {"input_names": ["obs", "h_in", "c_in"], "output_names": ["actions", "h_out", "c_out"]}
        model = export_onnx(
            module, tmp_path / "model.onnx", torch.zeros(1, 50), *recurrent_state, opset_version=11, **names
        )
        spec += "state: {h_in: h_out, c_in: c_out}\n"

        def run_network(observation):
            with torch.no_grad():
                action, *recurrent_state[:] = module(observation, *recurrent_state)
            return action

    else:
        run_network, model = export_feedforward_model(
            tmp_path, dynamic_axes={"obs": [0]} if kind == "any-batch" else None
        )
    rng = np.random.default_rng(0)
    observations = (rng.normal(size=(1000, 12)) * ([1] * 9 + [8] * 3)).astype(np.float32)
    commands = rng.uniform(-1, 1, (20, 2)).repeat(50, axis=0)

    runner = PolicyRunner(Policy.load(adopt_model(tmp_path, model, spec)), ServeConfig())
    slots = np.array([0, 1])
    served_actions = []
    for slot in (0, 1):  # an earlier arming, of which nothing may be left
        runner.begin_episode(slot, 1, observations[0])
    runner.compute_actions(slots, np.array([0, 0]), observations[-2:], 0)
    runner.begin_episode(1, 2, observations[0])
    for tick, (observation, (vx, wz)) in enumerate(zip(observations, commands, strict=True)):
        runner.set_commands([1], {"vx": vx, "wz": wz}, 0)
        ticks = np.array([tick + 1, tick])
        actions = runner.compute_actions(slots, ticks, np.array([-observation, observation]), 0).actions
        served_actions.append(actions[1].copy())
    np.testing.assert_allclose(
        served_actions, list(run_reference_loop(run_network, observations, commands)), atol=5e-5
    )
    assert runner.contract.counts_ticks


def test_whole_frames_can_be_stacked_newest_first_over_zeros(tmp_path):
    model = export_onnx(torch.nn.Flatten(), tmp_path / "model.onnx", torch.zeros(1, 4))
    spec = """
    rate_hz: 10
    stack: 2
    newest: first
    fill: zeros
    input_clip: 5
    inputs: [{source: robot, names: [a, b], unit: m, offset: {b: 1}}]
    actions: {names: [w, x, y, z], unit: N, low: -9, high: 9}
    """
    actor = Actor(Policy.load(adopt_model(tmp_path, model, spec)), 1)
    assert [actor(slice(1), np.float32([observation])).tolist() for observation in ([1, 3], [7, 5])] == [
        [[1, 2, 0, 0]],
        [[5, 4, 1, 2]],
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("value: [0.3]", "value: [0.3, 0]", "add up to 51 numbers, but the model takes 50"),
        ("{hip: 0.1", "{hipp: 0.1", "unknown joint in default_pose 'hipp' .did you mean 'hip'"),
        ("low: [-0.6, -0.7, -2.7]", "low: [-0.6, -0.7]", "low: 2 values for 3 channels"),
        ("  low: [-0.6, -0.7, -2.7]\n", "", "'hip' needs finite bounds"),
        ("rate_hz: 50", "", "needs rate_hz"),
        ("rate_hz: 50", "rate_hz: 50\noutput: logits", "unknown model output 'logits'"),
        (", period_s: 0.7", "", "clock needs period_s"),
        ("rate_hz: 50", "task: pendulum", "unknown channel 'hip'"),
    ],
)
def test_wrong_spec_is_rejected_with_its_cause(tmp_path, old, new, message):
    with pytest.raises(BadInput, match=message):
        adopt_model(tmp_path, export_feedforward_model(tmp_path)[1], LEGGED_SPEC.replace(old, new))
    assert not (tmp_path / "policy.onnx").exists()


def test_model_with_too_few_outputs_is_rejected_rather_than_broadcast(tmp_path):
    model = export_onnx(torch.nn.Linear(50, 1), tmp_path / "model.onnx", torch.zeros(1, 50))
    with pytest.raises(BadInput, match="does not run with 3 actions"):
        adopt_model(tmp_path, model, LEGGED_SPEC)
