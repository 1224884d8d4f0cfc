"""What a checked call and its operands are made of. Nothing here imports another layer."""
