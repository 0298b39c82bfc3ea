# METADATA
# title: Access to the node
# description: >-
#   A pod gains a privileged container, a host path, a host namespace or an added capability, or a volume gains a
#   host path. Any of them can give it control of its node.
# custom:
#   remedy: Leave it out, or say in the description why the pod needs it.
package rules.privileged_pod

import data.lib.finding
import data.lib.pods

raise contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in input.changes
	change.after != null
	some [_, message] in (_powers(change.after) - _powers(change.before))
}

_powers(obj) := union({_privileged(obj), _capabilities(obj), _host_paths(obj), _host_access(obj), _host_volume(obj)})

_privileged(obj) := {[entry.id, sprintf("Container %v is privileged.", [entry.name])] |
	some entry in pods.containers(obj)
	some path in [["privileged"], ["windowsOptions", "hostProcess"]]
	object.get(entry.container, array.concat(["securityContext"], path), false) == true
}

_capabilities(obj) := {[entry.id, sprintf("Container %v adds the capability %v.", [entry.name, capability])] |
	some entry in pods.containers(obj)
	some capability in entry.container.securityContext.capabilities.add
}

_host_paths(obj) := {[pod.path, sprintf("The pod mounts the node's %v.", [volume.hostPath.path])] |
	some pod in pods.specs(obj)
	some volume in pod.spec.volumes
}

_host_access(obj) := {[pod.path, sprintf("The pod sets %s.", [concat(".", path)])] |
	some pod in pods.specs(obj)
	some path in [["hostNetwork"], ["hostPID"], ["hostIPC"], ["securityContext", "windowsOptions", "hostProcess"]]
	object.get(pod.spec, path, false) == true
}

_host_volume(obj) := {[[], sprintf("The volume is the node's %v.", [obj.spec.hostPath.path])] |
	obj.kind == "PersistentVolume"
}
