"""Kubernetes: credentials, discovery, the reader and the writer. Nothing above this package sees HTTP."""
