"""A policy folder as it was at one moment. Everything after works on this copy, so an edit can't land half-way."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gateway.model.errors import SetupError

SETTINGS = "config/data.yaml"
MAX_BYTES = 10 * 2**20
_DATA_FILES = ("data.yaml", "data.yml", "data.json")


class Broken(SetupError):
    """A policy can't be used. Each problem starts with its file, and its line where it has one."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))


@dataclass(frozen=True)
class Source:
    files: dict[str, bytes]
    """The Rego and data files, by their path in the folder."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        files, room = {}, MAX_BYTES
        try:
            for name, path in _walk(str(folder), ""):
                with open(path, "rb") as file:  # noqa: PTH123 (this is polled, and pathlib would double its cost)
                    files[name] = file.read(min(os.fstat(file.fileno()).st_size, room) + 1)
                if (room := room - len(files[name])) < 0:
                    raise Broken(f"{name}: with this file the policy passes its limit of {MAX_BYTES >> 20} MB.")
        except OSError as error:
            raise Broken(
                f"{error.filename}: {error.strerror}. A policy is a folder such as `plangate policy init DIR` makes."
            ) from None
        if SETTINGS not in files:
            raise Broken(f"{SETTINGS}: {folder} has no such file. `plangate policy init DIR` makes a whole policy.")
        return cls(dict(sorted(files.items())))

    @property
    def revision(self) -> str:
        hashed = hashlib.sha256()
        for name, content in self.files.items():
            hashed.update(b"%s\0%d\0%s" % (os.fsencode(name), len(content), content))
        return hashed.hexdigest()[:12]

    def text(self, name: str) -> str:
        content = self.files[name]
        try:
            return content.decode(json.detect_encoding(content))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise Broken(f"{name}:{line}: this is not UTF-8. Save the file as UTF-8.") from None

    def modules(self, *, tests: bool = False) -> dict[str, str]:
        names = (name for name in self.files if name.endswith(".rego"))
        return {name: self.text(name) for name in names if tests or not name.endswith("_test.rego")}

    @property
    def data_files(self) -> list[str]:
        return [name for name in self.files if not name.endswith(".rego")]


def write_all(files: dict[Path, bytes]) -> None:
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, str]]:
    """Follows links and skips dot files, since a mounted ConfigMap is links into `..data`."""
    for entry in list(os.scandir(folder)):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/")
        elif entry.name.endswith(".rego") or entry.name in _DATA_FILES:
            yield prefix + entry.name, entry.path
