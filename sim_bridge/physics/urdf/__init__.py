"""URDF files, read once into engine-independent types."""
