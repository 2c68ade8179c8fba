"""The robot's side of the wire: its interface, guard, client and drivers. It imports no simulator."""
