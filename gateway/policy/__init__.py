"""OPA: the bundle, the supervised engine, and the questions that we ask it."""
