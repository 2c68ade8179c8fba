import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ontick.core.arrays import is_finite_float32


@given(st.lists(st.floats(width=32) | st.sampled_from([3.3e38, -3.3e38, -np.inf]), max_size=6))
def test_byte_check_agrees_with_numpy(values):
    array = np.array(values, "<f4")
    assert is_finite_float32(array.tobytes()) == np.isfinite(array).all()
