"""What the two benchmarks share."""
