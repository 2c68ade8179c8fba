import pytest

from ontick import BadInput, Channel
from ontick.core.policy.channels import match_channels

OBSERVATIONS = (Channel("elbow", "rad"), Channel("speed", "rad/s"))
ACTIONS = (Channel("elbow", "rad", -2, 2), Channel("torque", "N m", -5, 5))


def test_channels_match_by_name_whatever_their_order():
    observations = (Channel("spare", "V"), *OBSERVATIONS[::-1])
    indices = match_channels("robot", (observations, ACTIONS[::-1]), (OBSERVATIONS, ACTIONS))
    assert [index_array.tolist() for index_array in indices] == [[2, 1], [1, 0]]


@pytest.mark.parametrize(
    ("observations", "extra_actions", "message"),
    [
        ((Channel("elbow", "deg"),), (), "reports 'elbow' in deg, but the policy expects rad"),
        ((Channel("elbow", "rad"),), (), "reports no 'speed'"),
        (OBSERVATIONS, (Channel("grip", "N"),), "takes 'grip', which the policy does not drive"),
    ],
)
def test_mismatched_channels_are_rejected(observations, extra_actions, message):
    with pytest.raises(BadInput, match=message):
        match_channels("robot", (observations, ACTIONS + extra_actions), (OBSERVATIONS, ACTIONS))
