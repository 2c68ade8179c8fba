"""Every measurement in the manual comes from here: `python -m benchmarks NAME ...`."""
