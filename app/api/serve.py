"""`serve`: the controller."""

import threading
from typing import Any

from ontick.api.config_file import load_config
from ontick.controller import loop
from ontick.controller.config import ServeConfig
from ontick.core.files import PathLike
from ontick.core.policy.onnx_policy import Policy


def serve(
    policy: PathLike, *, config: PathLike | None = None, until: threading.Event | None = None, **settings: Any
) -> loop.ServeReport:
    """Run the controller. When it ends, it stops the robots and returns its timing statistics.

    - `policy`: the policy file.
    - `config`: a YAML file of settings.
    - `until`: an event that ends the call when it is set. SIGINT and SIGTERM also end it.
    - `settings`: keys of `ServeConfig`. They override those in `config`.

    Raises `BadInput` for an invalid file or setting, and `OntickError` if it cannot listen on its endpoint.
    """
    serve_config = load_config(config, settings, ServeConfig)
    return loop.serve(Policy.load(policy), serve_config, until or threading.Event())
