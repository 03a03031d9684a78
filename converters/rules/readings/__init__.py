"""What several rules ask of a node, worked out once."""
