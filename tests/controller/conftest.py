import pytest

from ontick.controller.config import ServeConfig
from ontick.core.policy.onnx_policy import Policy
from tests.controller.offline_controller import OfflineController
from tests.support.policies import write_linear_policy


@pytest.fixture
def create_controller(tmp_path):
    """A function from keys of `ServeConfig` to an `OfflineController` with the echo policy, at 50 Hz."""
    policy = Policy.load(write_linear_policy(tmp_path / "echo.onnx"))
    return lambda **settings: OfflineController(policy, ServeConfig(**settings))
