"""The built-in hardware drivers."""
