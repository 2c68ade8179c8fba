"""What the setting `init` names: a run directory, or a policy file. This module imports no torch."""

from pathlib import Path
from typing import Any

from ...core.config.yaml_loader import load_yaml
from ...core.errors import BadInput
from ..config import TrainConfig

NETWORK_KEYS = (
    *("learner", "hidden", "stream", "norm", "features", "modes", "segments", "curvature", "squash"),
    *("levels", "branching", "reach", "max_increment", "tilings", "tile_width"),
)
"""The settings that determine what a network's weights mean."""


def find_run_path(init: str) -> Path | None:
    """Return the run directory that `init` is, or whose `policy.onnx` it is. Another file has none."""
    path = Path(init)
    if not path.exists():
        raise BadInput(f"init: {init} does not exist")
    directory = path.parent if path.name == "policy.onnx" else path
    if (directory / "config.yaml").is_file() and (directory / "best.safetensors").is_file():
        return directory
    if path.is_dir():
        raise BadInput(f"init: {init} is not a run directory with a best checkpoint")
    return None


def load_network_settings(init: str) -> dict[str, Any]:
    """Return the `NETWORK_KEYS` of the run that `init` names, or none for a policy file without its run."""
    run_path = find_run_path(init)
    if run_path is None:
        return {}
    saved_settings = load_yaml(run_path / "config.yaml")
    defaults = TrainConfig(task="")
    return {key: saved_settings.get(key, getattr(defaults, key)) for key in NETWORK_KEYS}
