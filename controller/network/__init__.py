"""The controller's listening side: sockets, keys and rate limiting."""
