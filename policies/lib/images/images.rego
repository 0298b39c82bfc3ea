# METADATA
# description: Container images, and the parts of their names.
package lib.images

import data.lib.pods

# METADATA
# description: The images that an object names after a change, and did not before.
introduced(change) := _named(change.after) - _named(change.before) if change.after != null

_named(obj) := {image | some image in array.concat(running, mounted); is_string(image)} if {
	running := [entry.container.image | some entry in pods.containers(obj)]
	mounted := [volume.image.reference | some pod in pods.specs(obj); some volume in pod.spec.volumes]
}

# METADATA
# description: Registry, repository, tag and digest, as a container runtime reads them. The last two may be empty.
parse(image) := object.union(_locate(parts[1]), {"tag": parts[2], "digest": parts[3]}) if {
	parts := regex.find_all_string_submatch_n(`(?s)^(.*?)(?::([^:/@]*))?(?:@([^/]*))?$`, image, 1)[0]
}

_locate(name) := {"registry": "docker.io", "repository": concat("/", ["library", short])} if {
	short := trim_prefix(name, "docker.io/")
	not contains(short, "/")
} else := {"registry": lower(host), "repository": substring(name, count(host) + 1, -1)} if {
	host := split(name, "/")[0]
	regex.match(`[.:A-Z]|^localhost$`, host)
} else := {"registry": "docker.io", "repository": name}
