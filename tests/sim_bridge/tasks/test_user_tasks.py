import gymnasium as gym
import numpy as np
import pytest

import ontick
from ontick import BadInput
from tests.support.training import SHORT_TRAINING_CONFIG


class LampEnv(gym.Env):
    """Dict spaces, and a time limit of its own. It rewards setting `switch` to `target`."""

    dt = 0.1
    observation_space = gym.spaces.Dict(
        target=gym.spaces.Discrete(2, start=3), glow=gym.spaces.Box(0, 1, (2, 2))
    )
    action_space = gym.spaces.Dict(switch=gym.spaces.Discrete(2, start=3), dial=gym.spaces.Box(0, 1, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        self.target = int(self.np_random.integers(3, 5))
        return self._get_observation(), {}

    def _get_observation(self):
        return {"glow": np.zeros((2, 2), np.float32), "target": self.target}

    def step(self, action):
        assert action in self.action_space
        self.step_count += 1
        return (
            self._get_observation(),
            float(action["switch"] == self.target),
            False,
            self.step_count == 5,
            {},
        )


def test_users_environment_with_dict_spaces_and_constant_channels_is_learned(tmp_path):
    task = f"{__name__}:LampEnv"
    result = ontick.train("pendulum", task=task, out=tmp_path, train_s=150, learner="dal", levels=2)
    assert [channel.name for channel in ontick.inspect(result.policy).actions] == ["switch", "dial"]
    scores = ontick.eval(result.policy, task=task)
    assert (scores.mean_return, scores.failures) == (5, 0)


def test_gymnasium_id_trains_and_runs_in_lockstep_as_in_eval(tmp_path):
    policy = ontick.train("cartpole", task="CartPole-v1", out=tmp_path, **SHORT_TRAINING_CONFIG).policy
    conditions = {"task": "CartPole-v1", "rate_hz": 25, "delay_s": 0.02, "episodes": 3}
    assert (
        ontick.run(policy, clock="lockstep", **conditions).returns
        == ontick.eval(policy, **conditions).returns
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rate_hz": 100}, "time step of 0.02 s cannot be changed, so rate_hz must be 50 divided"),
        ({"delay_s": 0.01}, "whole number of steps"),
        ({"learner": "naf"}, "only discrete actions"),
        ({"reach": 0.5}, "so reach must be 1"),
        ({"dynamics_noise": 0.1}, "takes no dynamics_noise"),
        ({"task": "CartPol-v1"}, "unknown task 'CartPol-v1' .did you mean"),
        ({"task": "no_such_module:make"}, "No module named 'no_such_module'"),
    ],
)
def test_setting_that_a_gymnasium_environment_does_not_support_is_rejected(tmp_path, settings, message):
    with pytest.raises(BadInput, match=message):
        ontick.train("cartpole", out=tmp_path / "run", **{"task": "CartPole-v1"} | settings)
    assert not (tmp_path / "run").exists()
