"""Model-zoo validation, and small example models. Private."""
