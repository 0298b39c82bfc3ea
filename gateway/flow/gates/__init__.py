"""A step's gate: the plan goes on only once what the step wrote is well, and has stayed so."""
