"""The runtime: files, sessions, inputs, verification and timing. Private."""
