"""Models as files, as sessions and as graphs to analyse. Private."""
