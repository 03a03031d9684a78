"""The child processes in which models run. Private."""
