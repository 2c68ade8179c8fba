"""Captures a simulated robot's poses for a window or a video file."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ...core.arrays import Array
from ...core.errors import BadInput
from ...core.files import PathLike, validate_new_path, write_new_file
from ..environment.task import Task, Visualization
from ..environment.vector_env import VectorEnv
from .renderer import Renderer, get_visualization
from .viewer import open_viewer

FRAMES_PER_S = 25

type PoseCallback = Callable[[VectorEnv], None]
"""Called with the environment, a batch of one, whenever an action has been applied."""


@contextmanager
def capture_poses(
    task: Task, *, window: bool, video: PathLike | None, video_s: float | None = None
) -> Iterator[PoseCallback]:
    """Yield a callback that only copies poses. The video is rendered on exit, outside the control loop."""
    if not (window or video):
        yield lambda _: None
        return
    visualization = get_visualization(task)
    if video:
        validate_new_path(video)
        if Path(video).suffix.lower() not in (".gif", ".mp4"):
            raise BadInput(f"{video}: a video's name ends in .gif or .mp4")
    _ = visualization.extent_m  # loads the meshes, so that an unreadable one is reported before the run
    poses: list[Array] = []
    last_frame_index = -1
    with ExitStack() as stack:
        show_pose = stack.enter_context(open_viewer(visualization)) if window else None

        def capture_pose(environment: VectorEnv) -> None:
            nonlocal last_frame_index
            frame_index = int(environment.time_ns[0]) * FRAMES_PER_S // 10**9
            if frame_index == last_frame_index:
                return
            pose = environment.physics.get_pose(0)
            if video:
                poses.extend([pose] * max(1, frame_index - last_frame_index))
            if show_pose:
                show_pose(pose)
            last_frame_index = frame_index

        yield capture_pose
    if video and poses:
        frame_count = None if video_s is None else math.ceil(video_s * FRAMES_PER_S)
        write_video(visualization, poses[:frame_count], video)


def write_video(visualization: Visualization, poses: Iterable[Array], path: PathLike) -> None:
    """Render `poses`, which are `1 / FRAMES_PER_S` apart, into a new .gif or .mp4 file."""
    write_frames = _write_gif if Path(path).suffix.lower() == ".gif" else _write_mp4
    with closing(Renderer(visualization)) as renderer, write_new_file(path) as temporary_path:
        write_frames(map(renderer.render_frame, poses), temporary_path)


def _write_gif(frames: Iterator[Array], path: Path) -> None:
    from PIL import Image

    # The default, median cut, takes five times as long.
    images = (Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    next(images).save(path, save_all=True, append_images=images, duration=1000 / FRAMES_PER_S, loop=0)


def _write_mp4(frames: Iterator[Array], path: Path) -> None:
    import imageio.v2 as imageio

    with imageio.get_writer(path, fps=FRAMES_PER_S) as writer:
        for frame in frames:
            writer.append_data(frame)
