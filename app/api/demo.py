"""`demo`: the whole path, from nothing to a balanced pole."""

import itertools
from pathlib import Path
from typing import Any

import msgspec

from ontick.api.simulate import RunReport, run
from ontick.api.train import train
from ontick.core.errors import require_extra
from ontick.core.files import PathLike
from ontick.core.logger import logger
from ontick.core.recording.reader import Recording
from ontick.trainer.progress import ProgressCallback, TrainResult

_DELAY_S = 0.02
_NOISE_STD = 0.005
_ANIMATION_S = 5.0
"""Rendering takes about as long as the motion that it shows."""


class DemoResult(msgspec.Struct, frozen=True):
    """The results of the training and of the real-time episode, and the paths of the two images."""

    trained: TrainResult
    run: RunReport
    plot: str
    animation: str


def demo(
    *, out: PathLike | None = None, seed: int = 0, observe: ProgressCallback | None = None
) -> DemoResult:
    """Train multimodal NAF on the PyBullet pendulum, and serve it in real time with noise and delay.

    - `out`: a new directory for all files. The default is the first unused of `runs/demo`, `runs/demo-2`, ...
    - `seed`: seeds the training and the real-time episode.
    - `observe`: a progress callback, as for `train`.

    Returns the results of `train` and `run`, and the paths of a plot and an animation. Raises as they do.
    """
    directory = _find_unused_directory() if out is None else Path(out)
    conditions: dict[str, Any] = {"delay_s": _DELAY_S, "noise_std": _NOISE_STD, "seed": seed}
    logger.info("training on inverted-pendulum, with a delay of %g s and noise of %g", _DELAY_S, _NOISE_STD)
    stopping_settings: dict[str, Any] = {"evaluations": 50, "eval_episodes": 32, "target_return": 999.9}
    train_result = train(
        "inverted-pendulum", out=directory, observe=observe, **conditions, **stopping_settings
    )
    logger.info("serving %s to a PyBullet robot, for 16.5 s of real time", train_result.policy)
    recording = directory / "demo.mcap"
    animation = directory / "demo.gif"
    plot = directory / "demo.png"
    report = run(train_result.policy, record=recording, video=animation, video_s=_ANIMATION_S, **conditions)
    with require_extra("sim"):
        from ontick.api.demo_plot import draw_demo
    draw_demo(directory, Recording(recording), plot)
    return DemoResult(train_result, report, str(plot), str(animation))


def _find_unused_directory() -> Path:
    numbered_names = (f"demo-{number}" for number in itertools.count(2))
    candidates = (Path("runs", name) for name in itertools.chain(["demo"], numbered_names))
    return next(path for path in candidates if not path.exists())
