"""Reading and writing text: YAML, JSON, PromQL, times and clients' settings."""
