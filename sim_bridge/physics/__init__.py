"""Physics backends, and the engine-independent types that they share."""
