"""What the drivers on DDS share, as far as it needs no network."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ontick import HardwareFault
from ontick.core.realtime.clock import NEVER_NS, to_ns
from ontick.robot_bridge.drivers.dds.freshness import ArrivalEstimator, FreshnessLimits
from ontick.robot_bridge.drivers.dds.imu import compute_gravity_and_pitch
from ontick.robot_bridge.drivers.dds.schedule import PublishSchedule, RepeatTiming
from ontick.sim_bridge.physics.rotations import matrix_to_rpy

COMMAND = {"topic": b"command"}
STOP = {"topic": b"stop"}


def create_schedule(command_interval_ns=2):
    return PublishSchedule(RepeatTiming(command_interval_ns, stop_interval_ns=5, stop_duration_ns=100))


def pop_payloads(schedule, now_ns, is_reachable=True, has_other_publisher=False):
    return schedule.pop_due_payloads(
        now_ns, is_reachable=is_reachable, has_other_publisher=has_other_publisher
    )


def list_publish_times(schedule, times_ns, expected, **conditions):
    return [now_ns for now_ns in times_ns if pop_payloads(schedule, now_ns, **conditions) == expected]


def test_stop_publishes_nothing_to_a_robot_that_was_not_driven():
    schedule = create_schedule()
    schedule.start_stop(0)
    assert not any(pop_payloads(schedule, now_ns) for now_ns in range(200))


@pytest.mark.parametrize(("interval_ns", "expected_times_ns"), [(4, [0, 4, 8]), (NEVER_NS, [0])])
def test_command_is_repeated_until_its_deadline_and_then_the_stop_is(interval_ns, expected_times_ns):
    schedule = create_schedule(interval_ns)
    schedule.start_command(0, COMMAND, STOP, deadline_ns=10)
    assert list_publish_times(schedule, range(10), COMMAND) == expected_times_ns
    assert list_publish_times(schedule, range(10, 300), STOP) == list(range(10, 111, 5))
    assert schedule.is_idle


def test_stop_is_repeated_until_the_robot_has_been_reachable_for_its_duration():
    schedule = create_schedule()
    schedule.start_command(0, COMMAND, STOP, deadline_ns=10)
    schedule.start_stop(0)
    assert len(list_publish_times(schedule, range(1000), STOP, is_reachable=False)) == 200
    assert list_publish_times(schedule, range(1000, 2000), STOP)[-1] == 1095


def test_stop_is_published_once_while_another_program_publishes():
    schedule = create_schedule()
    schedule.start_command(0, COMMAND, STOP, deadline_ns=10)
    schedule.start_stop(0)
    assert list_publish_times(schedule, range(200), STOP, has_other_publisher=True) == [0]


@given(st.lists(st.tuples(st.integers(0, 15), st.sampled_from(["command", "late command", "stop", "wait"]))))
def test_no_command_is_published_after_a_deadline_until_the_driver_has_stopped(steps):
    schedule = create_schedule()
    now_ns, deadline_ns, has_expired = 0, math.inf, False
    for elapsed_ns, event in steps:
        now_ns += elapsed_ns
        has_expired |= now_ns >= deadline_ns or event == "late command"
        if event == "stop":
            schedule.start_stop(now_ns)
            deadline_ns, has_expired = math.inf, False
        elif event != "wait":
            deadline_ns = now_ns + 10 if event == "command" else now_ns
            schedule.start_command(now_ns, COMMAND, STOP, deadline_ns)
        is_published = pop_payloads(schedule, now_ns) == COMMAND
        assert not is_published or (deadline_ns < math.inf and not has_expired)
        assert is_published or has_expired or event != "command"


@pytest.mark.parametrize("clock_offset_ns", [-(10**15), 0, 10**15])
def test_age_of_a_message_after_a_pause_in_polling_does_not_depend_on_the_writers_clock(clock_offset_ns):
    estimator = ArrivalEstimator()
    estimator.estimate_arrival_ns(1, 5 + clock_offset_ns, last_poll_ns=0, now_ns=10)
    assert estimator.estimate_arrival_ns(1, 995 + clock_offset_ns, last_poll_ns=10, now_ns=1000) == 990
    assert estimator.estimate_arrival_ns(1, 1005 + clock_offset_ns, last_poll_ns=1000, now_ns=9000) == 1000


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(-(10**9), 10**9))))
def test_arrival_is_between_two_polls_whatever_the_timestamps(steps):
    estimator = ArrivalEstimator()
    last_poll_ns = 0
    for elapsed_ns, source_ns in steps:
        now_ns = last_poll_ns + elapsed_ns
        assert last_poll_ns <= estimator.estimate_arrival_ns(1, source_ns, last_poll_ns, now_ns) <= now_ns
        last_poll_ns = now_ns


def test_message_is_stale_after_two_periods_and_a_fault_before_the_guards_timeout():
    limits = FreshnessLimits()
    limits.set_timing(period_s=0.02, timeout_s=0.1)
    assert limits.is_fresh(0, to_ns(0.04))
    assert not limits.is_fresh(0, to_ns(0.041))
    limits.check_silence("/imu", 0, to_ns(0.075))
    with pytest.raises(HardwareFault, match="no new message for /imu"):
        limits.check_silence("/imu", 0, to_ns(0.076))


def test_gravity_and_pitch_equal_the_simulators_signals():
    for rotation in Rotation.random(50, rng=0):
        expected = [*rotation.inv().apply([0, 0, -1]), matrix_to_rpy(rotation.as_matrix())[1]]
        quaternion = 1.01 * rotation.as_quat(scalar_first=True)
        np.testing.assert_allclose(compute_gravity_and_pitch(quaternion), expected, atol=1e-9)


@pytest.mark.parametrize("w", [0, 2, math.nan])
def test_invalid_quaternion_is_a_fault(w):
    with pytest.raises(HardwareFault, match="quaternion has the norm"):
        compute_gravity_and_pitch([w, 0, 0, 0])
