"""From YAML, flags and keyword arguments to typed settings."""
