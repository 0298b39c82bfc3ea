"""The cluster tools, one typed function each."""
