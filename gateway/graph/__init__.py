"""What is connected to an object: a table of edges, one bounded loader, and a plan's changes laid over them."""
