"""Builds a task from a YAML task file and a URDF or MJCF model."""
