import numpy as np

from ontick.trainer.networks.normalizer import Normalizer


def test_constant_and_nearly_constant_inputs_are_not_amplified():
    normalizer = Normalizer.create_empty(3)
    normalizer.add(np.array([[0, 0.999, -2], [0, 1.001, 2]], np.float32))
    np.testing.assert_allclose(normalizer.compute_scaling().gain, [1, 10, 0.5], rtol=1e-5)
