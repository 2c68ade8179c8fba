import msgspec
import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from ontick import BadInput, Channel
from ontick.core.config.conversion import convert_settings
from ontick.core.transport.handshake import Hello, Welcome
from ontick.core.transport.protocol import MOVING_STATES, STOPPED_STATES, Fault, GuardState
from ontick.robot_bridge.config import RobotConfig
from ontick.robot_bridge.guard import Guard, GuardTimeouts
from ontick.robot_bridge.safety_limits import SafetyLimits

MS = 10**6
ARM_HELLO = Hello(
    "arm",
    observations=(Channel("elbow", "rad", -3, 3), Channel("tilt", "rad")),
    actions=(Channel("elbow", "rad", -2, 2), Channel("wheel", "N m", -1, 1)),
)
ENGAGE_SETTINGS = {"start": "engage", "window": {"tilt": [-0.1, 0.1]}}


def create_welcome(**changes):
    return Welcome(**{"clock": "controller", "rate_hz": 100, "policy_rate_hz": 100} | changes)


class GuardFixture:
    """A guard, by default at 100 Hz, and a clock that the test advances."""

    def __init__(self, delay_s=0.0, hello=ARM_HELLO, rate_hz=100, **settings):
        config = convert_settings(settings, RobotConfig)
        timeouts = GuardTimeouts.from_session(create_welcome(delay_s=delay_s, rate_hz=rate_hz), config)
        self.guard = Guard(SafetyLimits(hello, config), timeouts, lambda previous_state, state: None)
        self.now_ns = 1000 * MS
        self.sequence = 0
        self.send_observation()

    def send_observation(self, observation=(1, 0), read_ms=0):
        self.sequence += 1
        self.guard.last_message_ns = self.now_ns
        self.guard.record_observation(
            self.now_ns - read_ms * MS, self.now_ns, self.sequence, np.float32(observation)
        )
        return self.sequence

    def arm(self):
        assert self.guard.arm(self.now_ns, self.sequence) == ""
        return self

    def send_action(self, action=(0, 1), sequence=None, episode=None):
        episode = self.guard.episode if episode is None else episode
        return self.guard.accept_action(self.now_ns, episode, sequence or self.sequence, np.float32(action))

    def run_tick(self, action=(0, 1), observation=(1, 0), after_ms=10):
        self.now_ns += after_ms * MS
        self.send_observation(observation)
        return self.send_action(action)

    def advance_ms(self, milliseconds):
        self.now_ns += round(milliseconds * MS)
        self.guard.check_watchdog(self.now_ns)
        return self.guard.state


def test_nothing_moves_before_an_arm():
    assert GuardFixture().run_tick() is None


def test_ramp_begins_where_the_robot_is_and_at_zero_effort():
    fixture = GuardFixture(start_s=0.1).arm()
    applied = np.array([fixture.run_tick((-1, 1)) for _ in range(12)])
    np.testing.assert_allclose(applied[[0, 5, 10, 11]], [[1, 0], [0, 0.5], [-1, 1], [-1, 1]], atol=1e-6)
    assert fixture.guard.state is GuardState.RUNNING


def test_ramp_from_beyond_the_bounds_does_not_jump_to_them():
    assert GuardFixture().arm().run_tick(observation=(2.9, 0))[0] == pytest.approx(2.9)


def create_hello(action_unit, observation_unit=None):
    """A robot whose action `elbow` has an observation of that name only if `observation_unit` is given."""
    observation = Channel("elbow", observation_unit) if observation_unit else Channel("other", "1")
    actions = (Channel("elbow", action_unit, -180, 180), ARM_HELLO.actions[1])
    return Hello("arm", (observation, ARM_HELLO.observations[1]), actions)


@pytest.mark.parametrize(
    ("action_unit", "observation_unit"),
    [(unit, unit) for unit in ("degrees", "radians", "counts", "in", "%", "1", "rad/s", "N m")]
    + [("deg", "Degrees"), ("ticks", "counts")],
)
def test_ramp_begins_at_the_observation_in_any_unit(action_unit, observation_unit):
    fixture = GuardFixture(hello=create_hello(action_unit, observation_unit)).arm()
    assert fixture.run_tick(observation=(120, 0))[0] == 120


@pytest.mark.parametrize(
    "unit", ["N", "N m", "Nm", "N·m", "newton-metres", "mA", "V", "PWM", "1", "deg/s", "m/s^2", "RPM"]
)
def test_effort_or_velocity_without_an_observation_begins_at_zero(unit):
    fixture = GuardFixture(hello=create_hello(unit)).arm()
    assert fixture.run_tick(action=(50, 0), observation=(120, 0))[0] == 0


@pytest.mark.parametrize(
    ("action_unit", "observation_unit"),
    [(unit, None) for unit in ("rad", "degrees", "counts", "nm", "us", "%")] + [("degrees", "rad")],
)
def test_other_units_without_an_observation_cannot_ramp(action_unit, observation_unit):
    with pytest.raises(BadInput, match="'elbow' needs a reading"):
        GuardFixture(hello=create_hello(action_unit, observation_unit))


@pytest.mark.parametrize(("unit", "expected"), [("N m", 100), ("rad/s", 100), ("1", 180)])
def test_only_a_position_begins_outside_its_bounds(unit, expected):
    fixture = GuardFixture(hello=create_hello(unit, unit), limits={"elbow": {"high": 100}}).arm()
    assert fixture.run_tick(observation=(500, 0))[0] == expected


@pytest.mark.parametrize("rate_hz", [0.5, 5, 100])
def test_default_ramp_has_at_least_ten_steps(rate_hz):
    fixture = GuardFixture(rate_hz=rate_hz, frozen_timeout_s=None).arm()
    targets = [fixture.run_tick((-1, 0), after_ms=round(1000 / rate_hz))[0] for _ in range(101)]
    assert (targets[0], targets[-1]) == (1, -1)
    assert np.abs(np.diff(targets)).max() <= 0.2 + 1e-6


def test_ramp_does_not_advance_during_a_delay_or_a_stall():
    fixture = GuardFixture(delay_s=0.5, timeout_s=1).arm()
    fixture.send_observation((0.5, 0))
    assert fixture.run_tick((-1, 0), after_ms=500)[0] == 1
    assert fixture.run_tick((-1, 0), after_ms=500)[0] == pytest.approx(0.96)


def test_pose_is_reached_and_held_and_then_blended_into_a_new_episode():
    fixture = GuardFixture(start="pose", pose={"elbow": 0.5, "wheel": 0}, start_s=0.1, hold_s=0.05).arm()
    applied = np.array([fixture.run_tick((-2, 1)) for _ in range(26)])
    expected = [[1, 0], [0.75, 0], [0.5, 0], [0.5, 0], [0.5, 0], [-0.75, 0.5]]
    np.testing.assert_allclose(applied[[0, 5, 10, 15, 16, 21]], expected)
    assert (fixture.guard.state, fixture.guard.episode) == (GuardState.STARTING, 2)
    assert fixture.run_tick((-2, 1)).tolist() == [-2, 1]
    assert fixture.guard.state is GuardState.RUNNING


@pytest.mark.parametrize("action", [(1, 1), (1, -0.6), (0, 0)], ids=["full", "negative", "position error"])
def test_frozen_observation_under_a_large_action_is_a_fault_after_two_seconds(action):
    fixture = GuardFixture(**ENGAGE_SETTINGS).arm()
    applied = [fixture.run_tick(action) for _ in range(800)]
    assert sum(applied_action is not None for applied_action in applied) == 201
    assert (fixture.guard.state, fixture.guard.fault) == (GuardState.FAULTED, Fault.OBSERVATION_FROZEN)


def test_frozen_observation_is_a_fault_under_an_oscillating_action():
    fixture = GuardFixture(**ENGAGE_SETTINGS).arm()
    for index in range(800):
        fixture.run_tick((1, np.sin(index / 10)))
    assert fixture.guard.fault is Fault.OBSERVATION_FROZEN


@pytest.mark.parametrize(
    ("settings", "action", "noise"),
    [
        ({}, (1.3, 0.4), 0),
        ({"limits": {"elbow": {"low": 0.9, "high": 1.1}}}, (1.05, 0), 0),
        ({}, (-2, 1), 1e-9),
        ({"frozen_timeout_s": None}, (-2, 1), 0),
        ({"hello": msgspec.structs.replace(ARM_HELLO, simulated=True)}, (-2, 1), 0),
        ({"hello": create_hello("rad/s", "rad/s"), "limits": {"elbow": {"low": -1, "high": 1}}}, (1, 0), 0),
    ],
    ids=["at rest", "narrow range", "live sensor", "gripper", "simulated", "at full speed"],
)
def test_healthy_robot_is_not_frozen(settings, action, noise):
    fixture = GuardFixture(**ENGAGE_SETTINGS, **settings).arm()
    for index in range(800):
        fixture.run_tick(action, observation=(1, noise * (index // 150)))
    assert fixture.guard.state is GuardState.RUNNING


def test_round_trip_includes_the_read():
    fixture = GuardFixture(**ENGAGE_SETTINGS).arm()
    fixture.send_observation(read_ms=8)
    fixture.advance_ms(1)
    fixture.send_action()
    assert fixture.guard.round_trip_ns == 9 * MS


def test_balancer_waits_for_its_window_and_then_engages_at_once():
    fixture = GuardFixture(**ENGAGE_SETTINGS, safe_range={"tilt": [-0.5, 0.5]}).arm()
    assert fixture.run_tick(observation=(0, 1.5)) is None
    assert fixture.guard.state is GuardState.WAITING
    assert fixture.run_tick((1, 1), observation=(0, 0.05)).tolist() == [1, 1]


def test_waiting_for_the_window_expires():
    fixture = GuardFixture(**ENGAGE_SETTINGS, window_wait_s=2).arm()
    assert (fixture.advance_ms(1999), fixture.advance_ms(1)) == (GuardState.WAITING, GuardState.DISARMED)


def test_robot_stops_exactly_at_its_timeout():
    fixture = GuardFixture(**ENGAGE_SETTINGS).arm()
    fixture.run_tick()
    assert (fixture.advance_ms(99.999), fixture.advance_ms(0.001)) == (GuardState.RUNNING, GuardState.FAULTED)
    assert fixture.guard.fault is Fault.PEER_LOST


def test_first_wait_adds_the_delay():
    fixture = GuardFixture(delay_s=0.5, **ENGAGE_SETTINGS).arm()
    fixture.send_observation()
    assert (fixture.advance_ms(599), fixture.advance_ms(1)) == (GuardState.RUNNING, GuardState.FAULTED)


def test_requests_without_actions_are_action_late():
    fixture = GuardFixture(**ENGAGE_SETTINGS).arm()
    for _ in range(11):
        fixture.send_observation()
        fixture.advance_ms(10)
    assert fixture.guard.fault is Fault.ACTION_LATE


def test_requests_without_observations_are_observation_late():
    fixture = GuardFixture(**ENGAGE_SETTINGS).arm()
    fixture.run_tick()
    fixture.guard.last_message_ns = fixture.now_ns + 90 * MS
    fixture.advance_ms(100)
    assert fixture.guard.fault is Fault.OBSERVATION_LATE


@pytest.mark.parametrize(
    ("cause", "fault"),
    [
        (lambda fixture: fixture.run_tick(action=(np.nan, 0)), Fault.ACTION_NOT_FINITE),
        (lambda fixture: fixture.run_tick(action=(0, np.inf)), Fault.ACTION_NOT_FINITE),
        (lambda fixture: fixture.run_tick(observation=(0, np.nan)), Fault.OBSERVATION_NOT_FINITE),
        (lambda fixture: fixture.run_tick(observation=(0, -np.inf)), Fault.OBSERVATION_NOT_FINITE),
        (lambda fixture: fixture.run_tick(observation=(3.1, 0)), Fault.OBSERVATION_OUT_OF_RANGE),
        (lambda fixture: fixture.send_observation(read_ms=101), Fault.OBSERVATION_LATE),
        (lambda fixture: [fixture.run_tick(after_ms=30) for _ in range(40)], Fault.TOO_MANY_MISSED_TICKS),
    ],
)
def test_fault_is_named_and_latches_until_the_next_arm(cause, fault):
    fixture = GuardFixture(**ENGAGE_SETTINGS).arm()
    fixture.run_tick()
    cause(fixture)
    assert fixture.run_tick() is None
    assert (fixture.guard.state, fixture.guard.fault) == (GuardState.FAULTED, fault)
    assert fixture.arm().run_tick() is not None


def test_expired_repeated_and_overtaken_actions_are_dropped_and_counted():
    fixture = GuardFixture(delay_s=0.01, **ENGAGE_SETTINGS).arm()
    older_sequence = fixture.send_observation()
    newer_sequence = fixture.send_observation()
    assert fixture.send_action(sequence=newer_sequence) is not None
    assert [
        fixture.send_action(sequence=sequence)
        for sequence in (newer_sequence, older_sequence, newer_sequence + 1)
    ] == [None] * 3
    fixture.send_observation()
    fixture.advance_ms(30.001)
    assert fixture.send_action() is None
    assert fixture.guard.dropped_action_count == 4


def test_action_from_before_the_stop_is_not_applied_after_the_next_arm():
    fixture = GuardFixture(**ENGAGE_SETTINGS).arm()
    old_sequence = fixture.send_observation()
    fixture.guard.stop()
    fixture.send_observation()
    fixture.arm().send_observation()
    assert fixture.send_action(sequence=old_sequence, episode=1) is None
    assert fixture.send_action(sequence=old_sequence) is None


def test_arm_expires():
    fixture = GuardFixture()
    fixture.advance_ms(1001)
    assert fixture.guard.arm(fixture.now_ns, fixture.sequence) == "the arm has expired"


def test_arm_sent_before_a_fault_does_not_undo_it():
    fixture = GuardFixture(**ENGAGE_SETTINGS).arm()
    sequence = fixture.send_observation()
    fixture.run_tick(action=(np.nan, 0))
    assert fixture.guard.arm(fixture.now_ns, sequence)
    assert fixture.guard.state is GuardState.FAULTED


def test_arm_is_rejected_on_an_unsafe_observation():
    fixture = GuardFixture()
    fixture.send_observation((3.5, 0))
    assert fixture.guard.arm(fixture.now_ns, fixture.sequence) == "observation out of range (elbow is 3.5)"


def test_robots_own_limits_hold_whatever_the_controller_sends():
    fixture = GuardFixture(
        **ENGAGE_SETTINGS, limits={"elbow": {"slew_per_s": 5}, "wheel": {"high": 0.3}}
    ).arm()
    np.testing.assert_allclose(
        [fixture.run_tick((9, 9)) for _ in range(3)], [[1, 0.3], [1.05, 0.3], [1.1, 0.3]], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("settings", "welcome_fields", "message"),
    [
        ({}, {"clock": "lockstep"}, "cannot run in lockstep"),
        ({}, {"rate_hz": 200}, "allows 100 Hz .* not 200 Hz"),
        ({"rate_hz": [200, 500]}, {}, "allows 200 to 500 Hz"),
        ({}, {"delay_s": 0.01}, "allows 0 s of injected delay"),
        ({"max_delay_s": 0.01}, {"delay_s": 0.01, "observation_delay_s": 0.01}, "not 0.02 s"),
        ({"start": "engage"}, {}, "needs a window"),
        ({"start": "pose", "pose": {"elbow": 0}}, {}, "'wheel' needs a value"),
        ({"window": {"tlt": [0, 1]}}, {}, "did you mean 'tilt'"),
    ],
)
def test_physical_robot_rejects_an_unsafe_config_or_session(settings, welcome_fields, message):
    with pytest.raises(BadInput, match=message):
        SafetyLimits(ARM_HELLO, convert_settings(settings, RobotConfig)).validate_session(
            create_welcome(**welcome_fields)
        )


class GuardMachine(RuleBasedStateMachine):
    """Checks which actions the guard accepts against an independent model."""

    @initialize(
        settings=st.sampled_from(
            [
                ENGAGE_SETTINGS,
                {"start_s": 0.02},
                {"start": "pose", "start_s": 0.02, "hold_s": 0, "pose": {"elbow": 0, "wheel": 0}},
            ]
        )
    )
    def create_guard(self, settings):
        self.fixture = GuardFixture(**settings).arm()
        self.is_armed = True
        self.observation_times_ns = {}
        self.last_answered_sequence = 0
        self.last_action_ns = self.fixture.now_ns

    @rule()
    def arm(self):
        was_stopped = self.fixture.guard.state in STOPPED_STATES
        if not self.fixture.guard.arm(self.fixture.now_ns, self.fixture.sequence) and was_stopped:
            self.is_armed = True

    @rule()
    def stop(self):
        self.fixture.guard.stop()
        assert self.fixture.guard.state in STOPPED_STATES

    @rule(milliseconds=st.sampled_from([1, 10, 19, 21, 60]))
    def advance_ms(self, milliseconds):
        self.fixture.advance_ms(milliseconds)

    @rule(
        observation=st.sampled_from([(1, 0)] * 6 + [(1, 1), (4, 0), (np.nan, 0)]), is_answered=st.booleans()
    )
    def send_observation(self, observation, is_answered):
        if self.fixture.guard.state is GuardState.WAITING:
            self.last_action_ns = self.fixture.now_ns
        self.observation_times_ns[self.fixture.send_observation(observation)] = self.fixture.now_ns
        assert abs(observation[0]) <= 3 or self.fixture.guard.state not in MOVING_STATES
        if is_answered:
            self.send_action(0, 0, 0.5)

    @rule(
        sequence_lag=st.integers(-1, 3), episode_lag=st.sampled_from([0, 0, 0, 1]), value=st.floats(width=32)
    )
    def send_action(self, sequence_lag, episode_lag, value):
        fixture = self.fixture
        sequence = self.fixture.sequence - sequence_lag
        applied = fixture.send_action((value, value), sequence or 10**6, fixture.guard.episode - episode_lag)
        if applied is not None:
            assert self.is_armed
            assert not episode_lag
            assert sequence > self.last_answered_sequence
            assert fixture.now_ns - self.observation_times_ns[sequence] <= 20 * MS
            assert (np.abs(applied) <= [2, 1]).all()
            self.last_answered_sequence = sequence
            self.last_action_ns = fixture.now_ns

    @invariant()
    def moves_only_while_armed_and_within_the_timeout(self):
        if self.fixture.guard.state in STOPPED_STATES:
            self.is_armed = False
            self.observation_times_ns = {}
        assert self.is_armed or self.fixture.guard.state in STOPPED_STATES
        assert (
            self.fixture.guard.state not in MOVING_STATES
            or self.fixture.now_ns - self.last_action_ns < 100 * MS
        )


TestGuardMachine = GuardMachine.TestCase
