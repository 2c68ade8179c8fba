"""A live learner's side of its lease."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ...core.errors import BadInput, OntickError
from ...core.logger import logger
from ...core.pipeline.exploration_config import ExplorationConfig
from ...core.recording.stream import RecordBatch
from ..recorder.decoder import EntryDecoder
from ..recorder.messages import Entry, StartEntry
from .client import AdminClient
from .messages import Learn, Swap

_MIN_EXCHANGE_INTERVAL_S = 0.05
_SWAP_TIMEOUT_S = 5.0


class LearnerLink:
    """A `RobotLink` over admin commands. It waits out a missing robot or controller, but raises BadInput."""

    def __init__(self, client: AdminClient) -> None:
        self._client = client
        self._learner_id = secrets.randbits(63)
        self._decoder: EntryDecoder | None = None
        self._next_exchange_s = 0.0
        self._last_error = ""

    def exchange_records(self, exploration: ExplorationConfig, setpoints: dict[str, float]) -> RecordBatch:
        """Renew the lease, and return the new records. It sleeps if the previous call was very recent."""
        time.sleep(max(self._next_exchange_s - time.monotonic(), 0))
        self._next_exchange_s = time.monotonic() + _MIN_EXCHANGE_INTERVAL_S
        with self._log_transient_errors():
            request = Learn(self._learner_id, exploration, setpoints, restart=self._decoder is None)
            reply = self._client.send_request(request)
            return self._decode_entries(reply.entries)
        self.restart_lease()  # the reply that was lost may have begun a lease
        return RecordBatch([])

    def restart_lease(self) -> None:
        """Make the next batch the first of a new lease."""
        self._decoder = None

    def swap_policy(self, path: Path) -> bool:
        """Blend into the policy file at `path`. Return False if the lease or the controller is gone."""
        with self._log_transient_errors():
            self._client.send_request(Swap(str(path.absolute()), self._learner_id), _SWAP_TIMEOUT_S)
            return True
        return False

    def stop_robot(self) -> None:
        """Stop the robot. If the controller is gone, the robot's own watchdog does."""
        with self._log_transient_errors():
            self._client.stop_robots()

    def _decode_entries(self, data: bytes) -> RecordBatch:
        batch = RecordBatch([])
        for entry in msgspec.msgpack.decode(data, type=list[Entry]):
            if isinstance(entry, StartEntry):
                self._decoder = EntryDecoder(entry)
                batch = RecordBatch([], entry.setup)
            elif self._decoder:
                batch.records.extend(self._decoder.decode_entry(entry))
        return batch

    @contextmanager
    def _log_transient_errors(self) -> Iterator[None]:
        try:
            yield
        except BadInput:
            raise
        except OntickError as error:
            if str(error) != self._last_error:
                logger.warning("learning waits: %s", error)
            self._last_error = str(error)
        else:
            self._last_error = ""
