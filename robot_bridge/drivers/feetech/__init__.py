"""The driver for Feetech STS servos."""
