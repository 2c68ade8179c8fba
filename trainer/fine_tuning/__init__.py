"""Starting a run from an earlier policy."""
