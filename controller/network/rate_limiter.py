"""Limits how much of the controller's time one connection can take."""

from ...core.realtime.clock import to_ns

INVALID_MESSAGE_COST_NS = to_ns(0.01)
"""What an invalid message adds to its connection's leaky bucket, which allows 100 a second."""
BURST_BUDGET_NS = to_ns(2)


class RateLimiter:
    """A leaky bucket for each peer, which drains at one nanosecond per nanosecond."""

    def __init__(self) -> None:
        self._empty_at_ns: dict[bytes, int] = {}
        self._overflowed_peers: set[bytes] = set()

    def consume_budget(self, peer_id: bytes, cost_ns: int, now_ns: int) -> bool:
        """Add `cost_ns` to the peer's bucket. Return True when it first exceeds `BURST_BUDGET_NS`."""
        empty_at_ns = max(self._empty_at_ns.get(peer_id, now_ns), now_ns) + cost_ns
        self._empty_at_ns[peer_id] = min(empty_at_ns, now_ns + 2 * BURST_BUDGET_NS)
        if empty_at_ns - now_ns <= BURST_BUDGET_NS or peer_id in self._overflowed_peers:
            return False
        self._overflowed_peers.add(peer_id)
        return True

    def prune_expired(self, now_ns: int) -> None:
        """Discard the buckets that are empty."""
        self._empty_at_ns = {
            peer_id: time_ns for peer_id, time_ns in self._empty_at_ns.items() if time_ns > now_ns
        }
        self._overflowed_peers.intersection_update(self._empty_at_ns)
