"""Recording, in a process of its own."""
