apiVersion: v2
name: plangate
description: An MCP gateway. Agents read Kubernetes freely, and change it only by plans that a person has approved.
version: 0.1.0
appVersion: 0.1.0
# For sidecar containers, and the sleep before a stop.
kubeVersion: ">=1.30.0-0"
