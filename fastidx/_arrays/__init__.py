"""The arrays of a call, as both backends take them. Nothing here runs a kernel."""
