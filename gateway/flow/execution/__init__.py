"""Running an approved plan, and keeping a true record of it."""
