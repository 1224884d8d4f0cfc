"""The way from a public function to a kernel: dispatch, and the cache of calls."""
