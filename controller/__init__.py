"""The fixed-rate process that serves a policy to robots."""
