import numpy as np
import pytest
from gymnasium import spaces

from ontick import BadInput
from ontick.sim_bridge.physics.gymnasium_spaces import create_channels, flatten_value, unflatten_value


def test_nested_space_has_a_channel_for_each_value_and_converts_both_ways():
    inner = spaces.Dict(mode=spaces.MultiDiscrete([3, 4], start=[1, -2]), flags=spaces.MultiBinary(2))
    space = spaces.Dict(arm=inner, pair=spaces.Tuple([spaces.Discrete(5), spaces.Box(-1, 1, ())]), seed=0)
    names = [channel.name for channel in create_channels(space, "action")]
    assert names == ["arm_mode_0", "arm_mode_1", "arm_flags_0", "arm_flags_1", "pair_0", "pair_1"]
    for _ in range(20):
        values = flatten_value(space, space.sample())
        restored = unflatten_value(space, iter(values.tolist()))
        assert restored in space
        np.testing.assert_array_equal(flatten_value(space, restored), values)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Text(5), "is a Text space"),
        (spaces.Box(0, 255, (96, 96, 3)), r"the shape \(96, 96, 3\), past the limit"),
    ],
)
def test_unusable_space_is_named(space, message):
    with pytest.raises(BadInput, match=message):
        create_channels(space, "observation")
