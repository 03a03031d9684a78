"""Readings of a graph that several rules use. Private."""
