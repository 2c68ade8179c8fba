import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontick.core.realtime.histogram import DurationHistogram


@given(st.lists(st.integers(100, 10**10), min_size=1))
def test_percentiles_are_within_a_bin_of_the_exact_ones(durations_ns):
    histogram = DurationHistogram()
    for duration_ns in durations_ns:
        histogram.add(duration_ns)
    assert histogram.compute_percentile_s(50) == pytest.approx(
        np.percentile(durations_ns, 50, method="inverted_cdf") / 1e9, rel=3e-4
    )
