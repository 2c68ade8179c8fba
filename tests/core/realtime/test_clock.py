from ontick.core.realtime.clock import PeriodicTimer


def test_lateness_does_not_accumulate():
    timer = PeriodicTimer(300, 0)
    for _ in range(3000):
        assert timer.advance_if_due(timer.deadline_ns + 70_000)
    assert timer.deadline_ns == 10 * 10**9


def test_stall_skips_ticks_and_causes_no_burst():
    timer = PeriodicTimer(1000, 0)
    is_due = [timer.advance_if_due(now_ns) for now_ns in (0, 5_500_000, 5_500_001, 6_000_000)]
    assert is_due == [True, True, False, True]
    assert timer.tick == 6
