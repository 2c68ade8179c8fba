"""Q-networks: features, heads and input normalization."""
