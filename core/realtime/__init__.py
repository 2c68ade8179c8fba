"""Clocks, scheduling, signals and logging for a control loop."""
