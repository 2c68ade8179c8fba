"""Measuring policies and recordings."""
