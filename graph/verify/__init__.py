"""Holding a model against its original. Private."""
