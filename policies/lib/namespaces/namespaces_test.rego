package lib.namespaces_test

import data.lib.namespaces

test_labels_that_are_unknown_match_and_those_of_a_file_do_not if {
	namespaces.labelled({"facts": {"namespace_labels": {"env": "prod"}}}, "env", "prod")
	not namespaces.labelled({"facts": {"namespace_labels": {"env": "dev"}}}, "env", "prod")
	namespaces.labelled({"facts": {"unchecked": {"namespace_labels": ["namespaces"]}}}, "env", "prod")
	not namespaces.labelled({"facts": {}}, "env", "prod")
}

test_a_reach_that_is_unknown_may_be_anywhere if {
	found := namespaces.reached({"facts": {"unchecked": {"reaches": ["pods"]}}}, ["vault"])
	found == {"It may reach into vault, since pods could not be looked up"}
}
