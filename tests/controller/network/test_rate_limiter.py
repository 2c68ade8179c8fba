from ontick.controller.network.rate_limiter import BURST_BUDGET_NS, INVALID_MESSAGE_COST_NS, RateLimiter

START_NS = 10**12


def test_peer_is_reported_once_when_it_exceeds_the_burst_budget():
    limiter = RateLimiter()
    assert not limiter.consume_budget(b"peer", BURST_BUDGET_NS, START_NS)
    assert limiter.consume_budget(b"peer", 1, START_NS)
    assert not limiter.consume_budget(b"peer", BURST_BUDGET_NS, START_NS)


def test_each_peer_has_its_own_budget():
    limiter = RateLimiter()
    assert limiter.consume_budget(b"first", BURST_BUDGET_NS + 1, START_NS)
    assert not limiter.consume_budget(b"second", BURST_BUDGET_NS, START_NS)
    assert limiter.consume_budget(b"second", 1, START_NS)


def test_100_invalid_messages_a_second_are_allowed_and_200_are_not():
    limiter = RateLimiter()
    for peer_id, interval_ns, expected_indices in [(b"slow", 10_000_000, []), (b"fast", 5_000_000, [399])]:
        overflow_indices = [
            index
            for index in range(10_000)
            if limiter.consume_budget(peer_id, INVALID_MESSAGE_COST_NS, START_NS + index * interval_ns)
        ]
        assert overflow_indices == expected_indices


def test_idle_time_does_not_enlarge_the_burst_budget():
    limiter = RateLimiter()
    limiter.consume_budget(b"peer", 1, START_NS)
    assert limiter.consume_budget(b"peer", BURST_BUDGET_NS + 1, START_NS + 100 * BURST_BUDGET_NS)


def test_pruning_keeps_a_bucket_that_is_not_empty():
    limiter = RateLimiter()
    limiter.consume_budget(b"peer", BURST_BUDGET_NS, START_NS)
    limiter.prune_expired(START_NS + 1)
    assert limiter.consume_budget(b"peer", 2, START_NS + 1)


def test_any_overflow_expires_within_twice_the_burst_budget():
    limiter = RateLimiter()
    assert limiter.consume_budget(b"peer", 100 * BURST_BUDGET_NS, START_NS)
    expiry_ns = START_NS + 2 * BURST_BUDGET_NS
    limiter.prune_expired(expiry_ns)
    assert not limiter.consume_budget(b"peer", BURST_BUDGET_NS, expiry_ns)
    assert limiter.consume_budget(b"peer", 1, expiry_ns)
