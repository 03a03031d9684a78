"""What is known of each value of a graph, without running it. Private."""
