"""What the families share: arrays, types, ops, indices and descriptions of work."""
