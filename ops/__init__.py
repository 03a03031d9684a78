"""The `ascend` domain, one file per operator, and the calls on arrays. Private."""
