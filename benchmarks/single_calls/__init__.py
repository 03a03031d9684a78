"""The parts of operators.py."""
