"""MCP: the only importer of the SDK."""
