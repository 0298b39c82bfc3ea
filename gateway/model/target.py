"""What a call or a change is aimed at, in the one form that policy, pages and execution all see."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from gateway.model.errors import invalid

# OpenShift serves these objects a second time, under names of its own.
_ALIASES = {("project.openshift.io", "Project"): ("", "Namespace")} | {
    ("authorization.openshift.io", kind): ("rbac.authorization.k8s.io", kind)
    for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
}
_UNSAFE = re.compile(r"[/%?\x00-\x1f\x7f]")


def segment(value: str, what: str = "name") -> str:
    """A value that is safe as one segment of a path. An empty name in a DELETE would delete the whole collection."""
    if value.strip() in ("", ".", "..") or _UNSAFE.search(value) or len(value) > 1024:
        raise invalid(
            f"{value[:80]!r} is not a valid {what}: it can't be empty, '.' or '..', be longer than 1,024 characters, "
            "or hold '/', '%', '?' or a control character."
        )
    return value


class Place(NamedTuple):
    """What a grant covers. The namespace is "" for cluster-scoped objects; a Namespace is inside itself."""

    cluster: str
    namespace: str


@dataclass(frozen=True, slots=True)
class Resource:
    """A kind of object, as discovery names it."""

    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def type(self) -> tuple[str, str]:
        """Group and kind: what stays the same across versions."""
        return self.group, self.kind

    @property
    def same_as(self) -> tuple[str, str]:
        """The type that its objects really have."""
        return _ALIASES.get(self.type, self.type)

    def home(self, namespace: str, name: str) -> str:
        """The namespace whose grants cover this object."""
        if self.namespaced:
            return namespace
        return name if self.same_as == ("", "Namespace") else ""

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        """The API path, unquoted, with every segment checked. Only None leaves a name out."""
        path = f"/apis/{segment(self.group, 'API group')}" if self.group else "/api"
        path += f"/{segment(self.version, 'API version')}"
        if self.namespaced and (namespace is not None or name is not None):
            path += f"/namespaces/{segment(namespace or '', 'namespace')}"
        path += f"/{segment(self.plural, 'resource')}"
        return path if name is None else f"{path}/{segment(name)}"


Key = tuple[str, str, str, str, str]


@dataclass(frozen=True, slots=True)
class Target:
    """One object. Its namespace is "" if its kind is cluster-scoped."""

    cluster: str
    resource: Resource
    namespace: str
    name: str

    @classmethod
    def of(cls, cluster: str, resource: Resource, namespace: str | None, name: str) -> Self:
        if resource.namespaced and not namespace:
            raise invalid(f"A {resource.kind} lives in a namespace: pass `namespace`.")
        return cls(
            cluster, resource, segment(namespace or "", "namespace") if resource.namespaced else "", segment(name)
        )

    @property
    def key(self) -> Key:
        """The same for one object, whichever version or alias it is addressed by."""
        return self.cluster, *self.resource.same_as, self.namespace, self.name

    @property
    def place(self) -> Place:
        return Place(self.cluster, self.resource.home(self.namespace, self.name))

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.resource.kind} {self.namespace + '/' if self.namespace else ''}{self.name}"


@dataclass(frozen=True, slots=True)
class RequestedTarget:
    """What a call's arguments name. Whatever they leave open is ""."""

    cluster: str = ""
    namespace: str = ""
    group: str = ""
    resource: str = ""
    name: str = ""
