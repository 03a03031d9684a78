"""The operators in PyTorch. Private."""
