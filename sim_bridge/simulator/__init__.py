"""A task as a robot that connects to a controller."""
