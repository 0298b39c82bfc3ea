package rules.allowed_registries_test

import data.lib.fixture
import data.rules.allowed_registries

test_an_allowed_image_passes[image] if {
	some image in ["ghcr.io/example/web:1", "GHCR.io/example/a/b", "nginx", "host:5000/web@sha256:a", "eu.gcr.io/web"]
	not _denied(fixture.create(fixture.running({"image": image})))
}

test_a_lookalike_is_denied[image] if {
	some image in ["ghcr.io/example-2/web", "ghcr.io.test/example/web", "other.test/eu.gcr.io/web", "someone/nginx"]
	_denied(fixture.create(fixture.running({"image": image})))
}

test_an_official_image_may_name_its_registry if {
	not _denied(fixture.create(fixture.running({"image": "docker.io/nginx:1"})))
}

test_an_image_volume_is_judged_too if {
	volumes := [{"name": "model", "image": {"reference": "other.test/model:1"}}]
	_denied(fixture.create(fixture.deployment({"spec": {"template": {"spec": {"volumes": volumes}}}})))
}

test_an_image_that_was_there_passes if {
	obj := fixture.running({"image": "other.test/web:1"})
	not _denied(fixture.update(obj, obj))
}

test_any_registry_passes_until_it_is_set if {
	count(allowed_registries.deny) == 0 with input as fixture.create(fixture.deployment({})) with data.config as {}
}

_denied(step) if {
	count(allowed_registries.deny) == 1 with input as step
		with data.config as {"allowed_registries": ["ghcr.io/example/", "docker.io/library", "host:5000", "*.gcr.io"]}
}
