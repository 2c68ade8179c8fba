"""The built-in tasks, and the registry that resolves a task's name."""
