"""Matrix products through views."""
