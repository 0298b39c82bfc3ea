# METADATA
# title: Service exposed outside the cluster
# description: A Service gains a node port, a load balancer or an external IP, or an exposed one gains a port.
# custom:
#   remedy: Use ClusterIP, or say in the description who must reach it and how it is protected.
package rules.exposed_service

import data.lib.finding

raise contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in input.changes
	[change.target.group, change.target.kind] == ["", "Service"]
	message := _news(change)
}

_news(change) := sprintf("It becomes reachable through %s.", [concat(" and ", ways)]) if {
	ways := _ways(change.after) - _ways(change.before)
	count(ways) > 0
} else := sprintf("It is reachable from outside, and gains port %s.", [concat(", ", ports)]) if {
	count(_ways(change.after)) > 0
	ports := _ports(change.after) - _ports(change.before)
	count(ports) > 0
}

_ways(service) := by_type | {sprintf("the external IP %v", [ip]) | some ip in service.spec.externalIPs} if {
	by_type := {way | some way in _by_type[service.spec.type]}
}

_by_type := {"NodePort": ["a port on every node"], "LoadBalancer": ["a load balancer", "a port on every node"]}

_ports(service) := {sprintf("%v", [port.port]) | some port in service.spec.ports}
