"""Labels: from keys or bins, and sorted into groups."""
