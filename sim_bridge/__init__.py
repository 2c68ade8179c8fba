"""Simulated robots: tasks, physics engines, vectorized environments and rendering."""
