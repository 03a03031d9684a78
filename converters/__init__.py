"""Rewriting into the `ascend` domain and back out of it. Private."""
