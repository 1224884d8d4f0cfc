"""Groups as offsets and an order: making them, checking them, and their softmax."""
