"""Connects a live learner to the controller that serves its robot."""

from contextlib import closing
from typing import Any

from ontick.controller.admin.client import AdminClient
from ontick.controller.admin.learner_link import LearnerLink
from ontick.core.policy.onnx_policy import Policy
from ontick.core.transport.keys import ConnectionConfig
from ontick.trainer.data.robot_transitions import RecordConverter, load_reported_reward
from ontick.trainer.live.robot import create_exploration
from ontick.trainer.plan import TrainingPlan
from ontick.trainer.progress import ProgressCallback, TrainResult
from ontick.trainer.storage.run_directory import RunDirectory


def find_live_defaults(endpoint: str | None, resumed_run: RunDirectory | None) -> dict[str, Any]:
    """Return `init` and `rate_hz`: those of the served policy, or those that `resumed_run` began with."""
    if resumed_run and resumed_run.has_config():
        config = resumed_run.load_config()
        return {"init": config.init, "rate_hz": config.rate_hz}
    with closing(AdminClient(ConnectionConfig(endpoint=endpoint))) as client:
        path = client.get_policy_path()
    contract = Policy.load(path).contract
    # An excitation has a spread only if it is added to a trained policy, which may keep the robot upright.
    is_untrained = contract.learner == "random" or (contract.learner == "excitation" and not contract.spread)
    return {"init": None if is_untrained else str(path), "rate_hz": contract.rate_hz}


def train_live(
    plan: TrainingPlan,
    run_directory: RunDirectory,
    endpoint: str | None,
    *,
    resume: bool,
    on_progress: ProgressCallback,
) -> TrainResult:
    """Train on the controller's robot. If that is connected and cannot learn, raise BadInput at once."""
    reward = load_reported_reward(plan)
    with closing(AdminClient(ConnectionConfig(endpoint=endpoint))) as client:
        client.get_status()  # a missing controller is an error only at the start
        link = LearnerLink(client)
        batch = link.exchange_records(create_exploration(plan), {})
        if batch.setup:
            RecordConverter(plan, reward, batch.setup).convert_records(batch.records)
        link.restart_lease()
        from ontick.trainer.live.train import train_on_robot  # it imports torch

        return train_on_robot(plan, run_directory, link, resume=resume, on_progress=on_progress)
