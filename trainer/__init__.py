"""Learners, the training loop, checkpoints and export."""
