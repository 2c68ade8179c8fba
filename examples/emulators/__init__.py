"""Hardware emulators: each is a pseudo-terminal with a PyBullet robot behind it."""
