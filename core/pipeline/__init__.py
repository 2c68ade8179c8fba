"""The path from observations to actions: noise, delay, limits and history."""
