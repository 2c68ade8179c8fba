import numpy as np

from ontick.core.realtime.rate_monitor import RateMonitor


def test_jitter_and_skipped_sequence_numbers_are_not_counted_twice():
    monitor = RateMonitor(50)
    rng = np.random.default_rng(0)
    sequences = np.flatnonzero(rng.random(5000) < 0.9)
    timestamps_ns = sequences * 20_000_000 + rng.integers(0, 19_000_000, len(sequences))
    arrivals_ns = np.maximum.accumulate(timestamps_ns + rng.integers(0, 200_000_000, len(sequences)))
    steps = np.diff(sequences, prepend=-1).tolist()
    observations = zip(steps, timestamps_ns.tolist(), arrivals_ns.tolist(), strict=True)
    assert [monitor.count_periods(*observation) for observation in observations] == steps


def test_fast_ticks_do_not_hide_later_slow_ones():
    monitor = RateMonitor(50)
    times_ns = np.cumsum([10_000_000] * 1000 + [40_000_000] * 100).tolist()
    assert sum(monitor.count_periods(1, time_ns, time_ns) - 1 for time_ns in times_ns) == 99
