"""What each family of operators does to facts. Private."""
