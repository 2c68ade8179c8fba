"""Admin commands: status, arm, stop, swap and set-points."""
