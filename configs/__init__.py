"""Presets: the training configs that ship with ontick."""
