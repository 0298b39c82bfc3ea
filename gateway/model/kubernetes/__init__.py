"""Plain facts about Kubernetes objects and kinds."""
