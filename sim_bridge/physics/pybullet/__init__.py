"""The PyBullet backend."""

WORLD_BYTES = 32_000_000
"""The memory of one PyBullet client. A robot with contacts needs one for each environment."""
MAX_WORLD_COUNT = 16
"""How many of those an evaluation runs at once."""
