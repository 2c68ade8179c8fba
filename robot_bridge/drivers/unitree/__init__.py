"""A Unitree Go2 or G1, through its low-level topics.

The message types must equal those of Unitree's C++ SDK, down to their XTypes hashes. In particular, their
bytes are `byte`: a description with `uint8` crashes the Cyclone DDS 0.10 in Unitree's programs.
"""
