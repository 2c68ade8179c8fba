"""What the trainer, the controller and the robot's side share."""
