"""Each operator's plain form in standard operators. Private."""
