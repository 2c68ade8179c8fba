"""The driver for Dynamixel X-series servos."""
