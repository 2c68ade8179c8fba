"""The public functions. Each command has one of the same name."""
