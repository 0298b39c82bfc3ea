"""From a change to its rehearsal: what it needs, what it would do, how far it reaches, and whether it has drifted."""
