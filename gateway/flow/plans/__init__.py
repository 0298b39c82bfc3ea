"""A plan from its first step to its approval, as agents and people deal with it."""
