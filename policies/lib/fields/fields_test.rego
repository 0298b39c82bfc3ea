package lib.fields_test

import data.lib.fields

test_a_change_is_within_paths_that_lead_to_all_of_it[name] if {
	image := ["spec", "template", "spec", "containers", "web", "image"]
	any_image := "spec.template.spec.containers[*].image"
	some name, [changed, paths, expected] in {
		"the very field": [[["spec", "replicas"]], ["spec.replicas"], true],
		"below it": [[["data", "mode"]], ["data"], true],
		"any item": [[image], [any_image], true],
		"a named item": [[image], ["spec.template.spec.containers[web]"], true],
		"another item": [[image], ["spec.template.spec.containers[db]"], false],
		"a key with dots": [[["metadata", "labels", "example.com/a"]], [`metadata.labels["example.com/*"]`], true],
		"a longer name": [[["spec", "replicasets"]], ["spec.replicas"], false],
		"a whole new item": [[array.slice(image, 0, 5)], [any_image], false],
		"above a wildcard": [[["data"]], ["data.*"], false],
		"one of two": [[image, ["spec", "replicas"]], [any_image], false],
		"each of two": [[image, ["spec", "replicas"]], [any_image, "spec.replicas"], true],
		"nothing": [[], ["spec"], false],
	}
	[true | fields.within(changed, paths)] == [true | expected]
}
