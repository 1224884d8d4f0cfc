"""Any op over any grouping. check.py has what all share, and each grouping has a file."""
