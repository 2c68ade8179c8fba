"""What the drivers on DDS share: the network, the age of messages, the IMU and the watchdog process."""
