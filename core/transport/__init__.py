"""The wire protocol, and the sockets that carry it."""
