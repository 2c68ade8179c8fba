"""The driver for a microcontroller that speaks ontick's serial protocol."""
