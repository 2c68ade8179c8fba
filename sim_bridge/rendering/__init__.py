"""Frames, videos and a viewer window of a simulated robot."""
