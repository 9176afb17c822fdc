"""Errors, argument validation, threads and other utilities that every layer uses."""
