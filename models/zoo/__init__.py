"""Validating many models. Private."""
