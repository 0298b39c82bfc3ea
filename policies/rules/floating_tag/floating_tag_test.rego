package rules.floating_tag_test

import data.lib.fixture
import data.rules.floating_tag

test_a_tag_that_moves_is_reported[image] if {
	some image in ["web", "web:latest", "host:5000/web", "ghcr.io/example/web:main", "nginx:stable-alpine"]
	count(floating_tag.warn) == 1 with input as fixture.create(fixture.running({"image": image}))
}

test_a_version_or_a_digest_is_not[image] if {
	some image in ["web:1.2", "host:5000/web:v1", "web@sha256:abc", "web:latest@sha256:abc", "web:main-4f2a91c"]
	count(floating_tag.warn) == 0 with input as fixture.create(fixture.running({"image": image}))
}

test_an_image_that_was_there_is_not if {
	floating := fixture.running({"image": "web:latest"})
	count(floating_tag.warn) == 0 with input as fixture.update(floating, floating)
}
