"""Fits a task file's model to recordings of its robot, and designs the motion to record."""
