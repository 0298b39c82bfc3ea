import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gateway.model.formats.yaml_writer import write_yaml
from gateway.model.text import visible

WRITTEN = """\
kind: Pod
metadata:
  labels: {}
  creationTimestamp: "2030-01-31T12:00:00Z"
spec:
  containers:
  - name: app
    image: registry.example:5000/app:1.0
    args:
    - --port=80
    - "y"
    - "1e3"
    - ""
    - |
      set -e

      exec app
    resources:
      cpu: 100m
      memory: "1"
  matrix:
  - - 1
    - null
  - []
"""


def test_the_style_is_kubectls_with_keys_in_their_order():
    assert write_yaml(yaml.safe_load(WRITTEN)) == WRITTEN


@pytest.mark.parametrize("text", ["2024-01-01", "12:30", "1:2:3.5", "=", "<<", "0x" + "f" * 20, "1.0e+999", "1_0"])
def test_text_stays_text_for_other_yaml_readers(text):
    assert yaml.safe_load(write_yaml({text: text})) == {text: text}


def test_hidden_characters_are_written_as_escapes():
    assert write_yaml({"a": "x\n\x1b[2J\u202e"}) == 'a: "x\\n\\u001b[2J\\u202e"\n'


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("café 😀 日本\u3000語\n\tx", "café 😀 日本\u3000語\n\tx"),
        ("\x1b[2J\r\x7f\x9b", r"\x1b[2J\r\x7f\x9b"),
        ("a\u202eb\u2066\u200b\u2028\u3164\U000e0041\ud83d", r"a\u202eb\u2066\u200b\u2028\u3164\U000e0041\ud83d"),
    ],
    ids=["kept", "terminal", "invisible"],
)
def test_hidden_characters_are_shown(text, shown):
    assert visible(text) == shown


@given(st.text())
def test_text_on_one_line_has_no_line_break(text):
    assert len(f"{visible(text, one_line=True)}.".splitlines()) == 1
