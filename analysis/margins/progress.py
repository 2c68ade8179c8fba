"""An estimate of how many episodes an adaptive search will take."""

from collections.abc import Callable


class EpisodeProgress:
    """Calls `on_progress(new_count, finished_count, estimated_total)` when episodes have finished."""

    def __init__(self, on_progress: Callable[[int, int, int], None]) -> None:
        self._on_progress = on_progress
        self._finished_count = 0
        self._estimated_total = 0

    def add_estimate(self, episode_count: int) -> None:
        """Add to the estimated total. `episode_count` is negative for a part that took fewer than planned."""
        self._estimated_total += episode_count

    def add_finished_episodes(self, episode_count: int) -> None:
        """Count finished episodes. The estimate always leaves some to run."""
        self._finished_count += episode_count
        estimated_total = max(self._estimated_total, self._finished_count + episode_count)
        self._on_progress(episode_count, self._finished_count, estimated_total)
