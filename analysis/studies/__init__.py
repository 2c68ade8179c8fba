"""The results of a study, and the tests of its claims."""
