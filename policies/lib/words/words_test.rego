package lib.words_test

import data.lib.fixture
import data.lib.words

test_a_list_reads_as_a_sentence[text] if {
	some text, items in {"a": ["a"], "a and b": {"a", "b"}, "a, b, c, d, e and 2 more": split("abcdefg", "")}
	words.joined(items) == text
}

test_what_lies_outside_the_grants_has_no_name_and_no_number if {
	some_hidden := object.union(fixture.objects(["Pod a"], 1), {"others": true})
	words.with_pods(some_hidden) == "Pod a and something outside the proposer's grants"
	words.agreeing(some_hidden, "uses", "use") == "use"
}
