"""Checks a policy, and builds the bundle that OPA loads."""

import asyncio
import io
import os
import re
import tarfile
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import orjson

from gateway.model.errors import SetupError
from gateway.model.formats.yaml_reader import read_documents
from gateway.model.kubernetes.objects import Obj
from gateway.policy import inputs
from gateway.policy.command import opa, opa_path
from gateway.policy.data import Problem, read_data, report, unknown
from gateway.policy.layout import heads_of, layout_problems, package_of
from gateway.policy.shipped import OPA, QUESTIONS, SCHEMAS
from gateway.policy.source import Broken, Source, write_all

_ENGINE_MODULES = ("system/authz/authz.rego", "main/status/status.rego")
# What only OPA knows of the settings' names, and whether each question gets an answer.
_TRIAL = """{
    "tools": [tool | data.risk.tiers[tool]],
    "firm": [rule | data.risk.waivers.firm[rule]],
    "zones": [zone | zone := data.config.freezes[_].time_zone; time.format([0, zone])],
    "answered": {%s},
}"""
_ANSWERED = '"{0}": [true | asked := {1}; data.main.{0}.decision with input as asked] == [true]'


@dataclass(frozen=True)
class Bundle:
    source: Source
    data: Obj

    @classmethod
    def of(cls, source: Source) -> Self:
        """With its data checked. Its Rego is checked by `check`."""
        return cls(source, read_data(source))

    @classmethod
    async def checked(cls, source: Source) -> Self:
        bundle = cls.of(source)
        await bundle.check()
        return bundle

    @property
    def revision(self) -> str:
        return self.source.revision

    async def check(self) -> None:
        """Raise Broken unless it compiles against the input schemas, and answers each question."""
        samples = inputs.samples()
        query = _TRIAL % ", ".join(_ANSWERED.format(name, orjson.dumps(samples[name]).decode()) for name in QUESTIONS)
        async with self.staged() as (folder, strictness):
            output = await opa("eval", "--format=json", "--bundle=.", *strictness, query, cwd=folder, timeout=30)
        trial = output.value()
        if problems := list(layout_problems(self.source)):
            raise Broken(*problems)
        report(self.source, list(self._unknown_names(trial)))
        if silent := [name for name in QUESTIONS if not trial["answered"][name]]:
            raise Broken(*(f"main/{name}/{name}.rego: data.main.{name}.decision gives no answer." for name in silent))

    @asynccontextmanager
    async def staged(self, *, tests: bool = False) -> AsyncIterator[tuple[Path, list[str]]]:
        """A folder that holds the bundle, and the flags that hold OPA to the input schemas and the capabilities."""
        with tempfile.TemporaryDirectory(prefix="plangate-") as scratch:
            folder, capabilities = Path(scratch, "policy"), Path(scratch, "capabilities.json")
            files = {folder / name: content for name, content in self._files(tests=tests).items()}
            await asyncio.to_thread(write_all, files | {capabilities: await _capabilities()})
            yield folder, [f"--schema={SCHEMAS}", f"--capabilities={capabilities}"]

    def write(self, path: Path, problem: str = "") -> None:
        """Put the archive in place by a rename, so that an OPA that watches it never sees a part.

        `problem` tells a gateway that does not see the folder why the last edit is not in this bundle.
        """
        files = self._files() | {name: (OPA / name).read_bytes() for name in _ENGINE_MODULES}
        files["data.json"] = orjson.dumps(self.data | {"bundle": {"problem": problem}})
        packages = {re.split(r"[.\[]", package_of(text))[0] for text in self.source.modules().values()}
        roots = sorted({"system/authz", "bundle", "main", *packages, *self.data} - {""})
        files[".manifest"] = orjson.dumps({"revision": self.revision, "roots": roots})
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            with tarfile.open(draft, "w:gz", compresslevel=6) as archive:
                for name, content in files.items():
                    member = tarfile.TarInfo(name)
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def _files(self, *, tests: bool = False) -> dict[str, bytes]:
        modules = {name: text.encode() for name, text in self.source.modules(tests=tests).items()}
        return modules | {"data.json": orjson.dumps(self.data)}

    def _unknown_names(self, trial: dict[str, Any]) -> Iterator[Problem]:
        settings, rules = self.data["config"], heads_of(self.source)
        softened: list[Problem] = [(("warn_only", at), rule) for at, rule in enumerate(settings.get("warn_only", ()))]
        tools: list[Problem] = [(("whitelist", at), tool) for at, tool in enumerate(settings.get("whitelist", ()))]
        tools += [(("levels", tool), tool) for tool in settings.get("levels", ())]
        for at, exception in enumerate(settings.get("exceptions", ())):
            softened.append((("exceptions", at, "rule"), exception["rule"]))
            tools += [(("exceptions", at, "tools"), tool) for tool in exception.get("tools", ()) if "*" not in tool]
        for where, rule in softened:
            if rule in trial["firm"]:
                yield where, f"no setting softens the rule `{rule}`. Remove this entry."
            elif rule not in rules:
                yield where, unknown("rule", rule, rules)
        for where, tool in tools:
            if tool not in trial["tools"]:
                yield where, unknown("write tool", tool, trial["tools"])
        for at, freeze in enumerate(settings.get("freezes", ())):
            if (zone := freeze["time_zone"]) not in trial["zones"] or zone == "Local":
                yield ("freezes", at, "time_zone"), f"there is no time zone `{zone}`. Write it as in Europe/Berlin."


_known_capabilities: list[bytes] = []


async def _capabilities() -> bytes:
    if not _known_capabilities:
        [limits] = read_documents((OPA / "capabilities.yaml").read_text())
        full = (await opa("capabilities", "--current")).json()
        if "rego_v1" not in full.get("features", ()):
            raise SetupError(f"{opa_path()} is too old. Install OPA 1.17, or take it off PATH to have one fetched.")
        full["builtins"] = [builtin for builtin in full["builtins"] if builtin["name"] not in limits["without"]]
        _known_capabilities.append(orjson.dumps(full | {"allow_net": []}))
    return _known_capabilities[0]
