"""The gradient update, and the learners that run it."""
