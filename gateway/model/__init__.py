"""Plain values and pure functions. No I/O."""
