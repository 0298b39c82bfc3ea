package lib.match_test

import data.lib.match

test_a_glob_matches[pattern] if {
	some pattern, value in {"*": "a.b", "team-*": "team-a.b", "team-?": "team-a", "arn:*/[a]": "arn:aws:eks/[a]"}
	match.name([pattern], value)
}

test_a_glob_does_not_match[pattern] if {
	some pattern, value in {"team-*-prod": "team-prod", "a.b": "axb", "shop": "shop-2", "**": "", "a|b": "a"}
	not match.name([pattern], value)
}

test_a_star_matches_no_namespace_and_no_groups if {
	match.name(["*"], "")
	match.group(["*"], [])
	not match.group(["sre"], ["*"])
}
