"""What a simulated and a live run both begin with: the locked directory, the agent and the logs."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ..core.errors import BadInput
from ..core.realtime.process import stop_on_signals
from ..sim_bridge.tasks.provenance import compute_file_digests
from .agent import Agent
from .data.robot_transitions import load_configured_recordings
from .fine_tuning.start import copy_policy, initialize_agent, write_initial_policy
from .learning.learner import Learner, single_threaded_torch
from .learning.onnx_learner import OnnxLearner
from .learning.torch_learner import TorchLearner
from .memory_estimate import validate_training_memory
from .plan import TrainingPlan
from .progress import Progress
from .storage.checkpoint import Checkpoint
from .storage.metrics import MetricsWriter
from .storage.run_directory import RunDirectory


class RunContext(NamedTuple):
    """`agent` has the weights of `init`, unless the run continues from the checkpoint `resumed`."""

    agent: Agent
    rng: np.random.Generator
    progress: Progress
    resumed: Checkpoint | None
    metrics: MetricsWriter
    file_digests: dict[str, str]
    stop_event: threading.Event
    """Set by SIGINT and SIGTERM."""


@contextmanager
def open_run(plan: TrainingPlan, run_directory: RunDirectory, *, resume: bool) -> Iterator[RunContext]:
    """Begin or resume a run. Invalid inputs raise BadInput before anything is written to its directory."""
    config = plan.config
    validate_training_memory(plan)
    file_digests = compute_file_digests(plan.task)
    recorded_transitions = load_configured_recordings(plan)
    with ExitStack() as stack:
        stack.enter_context(single_threaded_torch())
        learner = _create_learner(plan)
        initial_policy_path = run_directory.initial_policy_path
        if config.init and not initial_policy_path.exists():
            initial_policy_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "initial.onnx")
            write_initial_policy(plan, config.init, initial_policy_path)
        resumed = stack.enter_context(run_directory.open_for_training(config, file_digests, resume=resume))
        stop_event = threading.Event()
        stack.enter_context(stop_on_signals(stop_event))
        progress = resumed.progress if resumed else Progress()
        rng = np.random.default_rng([config.seed, progress.decision_steps])
        agent = Agent(plan, learner, rng, recorded_transitions)
        if resumed:
            resumed.validate_compatibility(plan.interface, learner.get_state().weights)
        elif config.init:
            copy_policy(initial_policy_path, run_directory.initial_policy_path)
            initialize_agent(plan, agent, config.init, initial_policy_path, rng)
        metrics = stack.enter_context(closing(MetricsWriter(run_directory.path, progress)))
        yield RunContext(agent, rng, progress, resumed, metrics, file_digests, stop_event)


def _create_learner(plan: TrainingPlan) -> Learner:
    if plan.config.device == "cpu":
        return OnnxLearner(plan)
    if not torch.cuda.is_available():
        raise BadInput("device=cuda: torch finds no GPU; 'make setup' installs a build of it without CUDA")
    return TorchLearner(plan, plan.config.device)
