"""Experience: collection, exploration and replay."""
