"""CustomResourceDefinitions, and their instances."""

ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def crd(group, kind="Widget", schema=ANYTHING, *, scope="Namespaced", older=(), columns=None, selectable=(), **names):
    """It stores v1, and serves the `older` versions too. `columns` maps a printer column's name to its JSONPath."""
    names = {"kind": kind, "plural": f"{kind.lower()}s", **names}
    printed = [{"name": name, "type": "string", "jsonPath": path} for name, path in (columns or {}).items()]
    optional = {"additionalPrinterColumns": printed, "selectableFields": [{"jsonPath": path} for path in selectable]}
    shared = {"served": True, "schema": {"openAPIV3Schema": schema}} | {k: v for k, v in optional.items() if v}
    versions = [{"name": name, "storage": name == "v1", **shared} for name in (*older, "v1")]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{group}"},
        "spec": {"group": group, "scope": scope, "names": names, "versions": versions},
    }


def instance(group, kind, name, namespace, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, "spec": spec}
