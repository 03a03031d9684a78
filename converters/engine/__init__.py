"""What all rules share: matches, their emission, and the clean-up. Private."""
