"""What the policy says to mask: the shape of `redaction/data.yaml`. `gateway.masking` applies it."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, Field

from gateway.model.answer import Answer


@lru_cache(512)
def _compiles(expression: str) -> str:
    try:
        re.compile(expression)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return expression


@lru_cache(512)
def _has_a_group(expression: str) -> str:
    if not re.compile(_compiles(expression)).groups:
        raise ValueError("each pattern needs a group around the part to mask")
    return expression


Expression = Annotated[str, AfterValidator(_compiles)]
Pattern = Annotated[str, AfterValidator(_has_a_group)]


class MaskedField(Answer):
    group: str
    kind: str
    path: tuple[str, ...]


class MaskRules(Answer):
    """The expressions are Python's. A key that a bundle leaves out adds nothing and exempts nothing."""

    fields: tuple[MaskedField, ...]
    """Masked whatever they are called: a value, or each value of a map."""
    annotations: tuple[str, ...]
    """Annotations, at any depth, that hold a copy of an object or a credential."""
    named_fields: tuple[MaskedField, ...]
    """Maps whose entries are treated like env vars: each is searched, even one called `name`."""
    every_string: bool = False
    """Whether all of an object is searched, or only its env vars and `named_fields`."""
    names: Expression
    """A value whose name has a match is a secret."""
    harmless_names: Expression = "(?!)"
    """Unless it has a match of this too."""
    words: str = ""
    """With `|` between them. Inside a text, only a name that holds one of these is looked at."""
    patterns: tuple[Pattern, ...] = ()
    """In any text, the first group of each match is a secret."""
    forms: dict[str, Pattern] = Field(default_factory=dict)
    """Patterns that are tried only on a text that holds one of the words in their key."""
    placeholders: Expression = "(?!)"
    """A value that matches whole stands for a secret, and is none."""
    harmless: tuple[tuple[Expression, Expression], ...] = ()
    """Exceptions to `names`: the name has a match of the first, and the value matches the second whole."""

    def __hash__(self) -> int:
        return hash((self.names, self.words, self.patterns))
