from hypothesis import given
from hypothesis import strategies as st

from gateway.model.edits.diff import ABSENT, content, diff, path_text
from gateway.model.edits.patches import merge_patch, merged
from gateway.model.edits.revert import reverted


def shown(before, after):
    return [(path_text(edit.path), edit.before, edit.after) for edit in diff(before, after)]


def containers(*items):
    return {"containers": [{"name": name, "image": image} for name, image in items]}


def test_named_items_are_keyed_by_name():
    assert shown(containers(("a", "1"), ("b", "1")), containers(("new", "1"), ("a", "1"), ("b", "2"))) == [
        ("containers[b].image", "1", "2"),
        ("containers[new]", ABSENT, {"name": "new", "image": "1"}),
    ]


def test_a_change_of_order_is_an_edit():
    assert shown(containers(("a", "1"), ("b", "1")), containers(("b", "1"), ("a", "1"))) == [
        ("containers (order)", ["a", "b"], ["b", "a"])
    ]


def test_any_other_list_is_one_value():
    twice = containers(("a", "1"), ("a", "2"))
    assert shown({"args": ["x", "y"]}, {"args": ["x", "z"]}) == [("args", ["x", "y"], ["x", "z"])]
    assert [path for path, *_ in shown(containers(("a", "1")), twice)] == ["containers"]


def test_a_first_annotation_reads_like_a_second():
    assert shown({}, {"annotations": {"a.b/c": "1"}}) == [('annotations["a.b/c"]', ABSENT, "1")]


def test_true_is_not_one_and_an_empty_map_is_something():
    assert shown({"a": {"b": 1}}, {"a": {"b": True}, "emptyDir": {}}) == [("a.b", 1, True), ("emptyDir", ABSENT, {})]


def test_content_leaves_out_what_controllers_keep_changing():
    metadata = {"name": "a", "resourceVersion": "7", "generation": 2, "managedFields": [{}]}
    obj = {"metadata": metadata | {"annotations": {"deployment.kubernetes.io/revision": "3"}}, "status": {"ready": 1}}
    assert content(obj) == {"metadata": {"name": "a"}}


_KEYS = st.sampled_from(["a", "b", "labels", "env"])
_SPECS = st.dictionaries(
    _KEYS,
    st.recursive(
        st.sampled_from([0, 1, "x", "y"]) | st.booleans() | st.lists(st.integers(0, 2), min_size=1, max_size=2),
        lambda inner: (
            st.dictionaries(_KEYS, inner, min_size=1, max_size=3)
            | st.lists(
                st.tuples(st.sampled_from("wxyz"), inner), min_size=1, max_size=4, unique_by=lambda pair: pair[0]
            ).map(lambda pairs: [{"name": name, "value": value} for name, value in pairs])
        ),
        max_leaves=10,
    ),
)


@given(_SPECS, _SPECS)
def test_reverting_a_change_restores_the_object_and_keeps_a_later_edit(old, new):
    before, after = ({"metadata": {}, "spec": spec} for spec in (old, new))
    live = after | {"later": 1}

    restored, conflicts = reverted(before, after, live)

    assert not conflicts
    assert merged(live, merge_patch(live, restored)) == before | {"later": 1}
    assert bool(diff(before, after)) == (merge_patch(before, after) != {})
