"""`make bench`: Plangate beside containers/kubernetes-mcp-server and kubectl, on one sandbox."""
