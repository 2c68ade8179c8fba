"""The run directory: config, checkpoints and metrics."""
