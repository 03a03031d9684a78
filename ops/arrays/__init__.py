"""The operators on arrays. Private."""
