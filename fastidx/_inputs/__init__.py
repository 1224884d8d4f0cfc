"""The way in: what kind of array an argument is, and how it becomes a plain one."""
