"""Plangate: agents read Kubernetes freely, and change it only by plans that a person has approved."""
