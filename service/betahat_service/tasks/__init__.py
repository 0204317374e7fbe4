"""Computations from a request's bytes to its reply's. Any of them can run in a worker process."""
