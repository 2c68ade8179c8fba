"""Learning on the robot that a controller is serving."""
