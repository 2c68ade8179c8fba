"""A task as a batch of episodes, stepped at a rate."""
