"""Robustness margins: how much delay, noise and change of rate a policy tolerates."""
