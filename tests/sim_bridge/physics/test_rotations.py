import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ontick.sim_bridge.physics.rotations import matrix_to_rpy, rpy_to_matrix


@given(st.tuples(*[st.sampled_from([0, math.pi / 2, -math.pi / 2]) | st.floats(-3, 3)] * 3))
def test_matrix_survives_the_round_trip_through_angles(angles):
    matrix = rpy_to_matrix(np.array(angles))
    np.testing.assert_allclose(rpy_to_matrix(matrix_to_rpy(matrix)), matrix, atol=1e-6)
