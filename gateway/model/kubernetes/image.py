"""Container image references."""

from typing import NamedTuple, Self


class Image(NamedTuple):
    repository: str
    tag: str
    digest: str

    @classmethod
    def parse(cls, reference: str) -> Self:
        """A colon before the last slash is a registry's port, and no tag."""
        name, _, digest = reference.partition("@")
        folder, slash, last = name.rpartition("/")
        short, _, tag = last.partition(":")
        return cls(folder + slash + short, tag, digest)

    def __str__(self) -> str:
        return self.repository + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")
