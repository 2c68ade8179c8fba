"""Exploration over the real controller and robot sessions, on a virtual clock."""

import itertools

import msgspec
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ontick import Channel
from ontick.controller.admin.learner_lease import LEASE_TIMEOUT_S
from ontick.controller.admin.messages import Arm, Learn, Stop, Swap
from ontick.controller.config import ServeConfig
from ontick.controller.recorder.messages import Entry, TicksEntry
from ontick.core.pipeline.exploration import MAX_STD_COUNT, REST_BLEND_S
from ontick.core.pipeline.exploration_config import ExplorationConfig
from ontick.core.policy.onnx_policy import Policy
from ontick.robot_bridge.config import RobotConfig
from tests.controller.virtual_network import VirtualNetwork
from tests.support.policies import write_linear_policy

RATE_HZ = 50
POLICY_TORQUE = 0.5
SLEW_PER_S = 2.0


class Motor:
    observations = (Channel("one", "1"), Channel("count", "1"))
    actions = (Channel("torque", "N m", -1, 1),)

    def __init__(self):
        self.torques = []
        self._read_counter = itertools.count()

    def read(self):
        return [1, next(self._read_counter)]

    def apply(self, action):
        self.torques.append(action.item())

    def stop(self, how):
        pass


@pytest.fixture(scope="module")
def policy_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("lease") / "policy.onnx"
    return str(write_linear_policy(path, [[POLICY_TORQUE]], Motor.observations[:1], Motor.actions))


@pytest.fixture
def network(policy_path):
    with VirtualNetwork(Policy.load(policy_path), ServeConfig()) as network:
        yield network


def start_motor(network, *, name="robot", allow_learning=True, is_armed=True):
    config = RobotConfig(name=name, start="engage", window={"one": (0, 2)}, allow_learning=allow_learning)
    process = network.start_robot(Motor(), config)
    network.advance_ticks(2)
    if is_armed:
        network.send_request(Arm(process.connection.session_id, process.session.guard.episode))
        network.advance_ticks(2)
    return process.robot


def renew_lease(network, std=0.2, *, is_resting=False, learner_id=1):
    config = ExplorationConfig(std=(std,), slew_per_s=(SLEW_PER_S,), time_s=0.05, is_resting=is_resting)
    return network.send_request(Learn(learner_id, config, {}))[0]


@settings(max_examples=15, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(st.tuples(st.sampled_from([0, 0.05, 0.2]), st.booleans(), st.integers(1, 70)), max_size=4))
def test_exploration_is_bounded_never_jumps_and_ends_without_the_learner(policy_path, requests):
    with VirtualNetwork(Policy.load(policy_path), ServeConfig()) as network:
        motor = start_motor(network)
        for std, is_resting, tick_count in requests:
            renew_lease(network, std, is_resting=is_resting)
            network.advance_ticks(tick_count)
        network.advance_ticks(round((LEASE_TIMEOUT_S + REST_BLEND_S) * RATE_HZ) + 3)
    torques = np.array(motor.torques)
    assert np.abs(np.diff(torques)).max() <= (SLEW_PER_S + POLICY_TORQUE / REST_BLEND_S) / RATE_HZ + 1e-6
    assert (
        -MAX_STD_COUNT * 0.2 - 1e-6
        <= torques.min()
        <= torques.max()
        <= POLICY_TORQUE + MAX_STD_COUNT * 0.2 + 1e-6
    )
    assert torques[-1] == POLICY_TORQUE
    assert network.controller.policy_runner.pipeline.explorer is None


def test_learner_explores_rests_and_receives_every_tick(network):
    motor = start_motor(network)
    renew_lease(network)
    network.advance_ticks(40)
    entries = msgspec.msgpack.decode(renew_lease(network, 0, is_resting=True).entries, type=list[Entry])
    assert np.ptp(motor.torques) > 0.02
    sent_actions = [
        np.frombuffer(entry.signals[-1], "<f4").item() for entry in entries if isinstance(entry, TicksEntry)
    ]
    assert sent_actions == motor.torques[-40:]
    network.advance_ticks(40)
    assert motor.torques[-1] == 0


def test_robot_must_allow_learning(network, policy_path):
    motor = start_motor(network, allow_learning=False)
    reply = renew_lease(network)
    assert reply.bad_input
    assert "its config needs allow_learning" in reply.error
    assert "lease has expired" in network.send_request(Swap(policy_path, learner_id=1))[0].error
    network.advance_ticks(10)
    assert set(motor.torques) == {POLICY_TORQUE}


def test_lease_never_moves_a_stopped_robot(network):
    motor = start_motor(network, is_armed=False)
    renew_lease(network)
    network.advance_ticks(10)
    assert not motor.torques
    (process,) = network.processes
    network.send_request(Arm(process.connection.session_id, process.session.guard.episode))
    network.advance_ticks(10)
    network.send_request(Stop(None))
    applied_count = len(motor.torques)
    renew_lease(network)
    network.advance_ticks(10)
    assert len(motor.torques) == applied_count > 0


def test_lease_excludes_other_learners_and_swaps_until_it_expires(network, policy_path):
    start_motor(network)
    renew_lease(network)
    assert "another learner" in renew_lease(network, learner_id=2).error
    assert "end it before a swap" in network.send_request(Swap(policy_path))[0].error
    assert not network.send_request(Swap(policy_path, learner_id=1))[0].error
    network.advance_ticks(round(LEASE_TIMEOUT_S * RATE_HZ) + 1)
    assert not renew_lease(network, learner_id=2).error


def test_second_robot_ends_the_lease_and_gets_no_noise(network):
    first_motor = start_motor(network)
    renew_lease(network)
    network.advance_ticks(10)
    second_motor = start_motor(network, name="second", allow_learning=False)
    assert "a controller with one robot" in renew_lease(network).error
    network.advance_ticks(20)
    assert set(second_motor.torques) == {first_motor.torques[-1]} == {POLICY_TORQUE}
