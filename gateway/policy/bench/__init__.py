"""The policy author's bench: what `plangate policy` does."""
