"""Windows as views, and folding them back."""
