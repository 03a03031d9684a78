"""CANN's two-phase calls. Private."""
