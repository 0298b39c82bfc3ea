"""What runs on a real node. The builders of tests.harness.cluster work as they are, since their image is here.

deployment("web", namespace, 2)                                    serves HTTP, as 1.0.0
deployment("web", namespace, image=image("2.0.0-crash"))
deployment("web", namespace, containers=[container(readinessProbe=HTTP_PROBE)])
job("migrate", namespace, containers=[container("echo no such table; exit 3")])
"""

from tests.harness.cluster import IMAGE, eventually

PORT = 8080
HTTP_PROBE = {"httpGet": {"port": PORT}, "periodSeconds": 1, "timeoutSeconds": 5}
# A container's first process ignores SIGTERM unless it has a handler.
UNTIL_STOPPED = "trap 'exit 0' TERM; sleep inf & wait"

_START = 'echo "INFO starting $VERSION"'
_SERVE = f'{_START}; echo "$VERSION" > /tmp/index.html; httpd -p {PORT} -h /tmp; echo "INFO listening on {PORT}"'
# By tag; any other can't be pulled. `crash`, `exited` and `unready` mean the same to the simulated nodes.
# All write to stdout alone, since a runtime does not keep the order between that and stderr.
COMMANDS = {
    **dict.fromkeys(("1.0.0", "2.0.0", "3.0.0"), f"{_SERVE}; {UNTIL_STOPPED}"),
    **dict.fromkeys(
        ("2.0.0-crash", "2.0.0-exited"), f'{_START}; echo "FATAL could not start: exiting with code 1"; exit 1'
    ),
    "2.0.0-late": f'trap "exit 0" TERM; {_SERVE}; sleep 5 & wait; echo "FATAL lost the database"; exit 1',
    "2.0.0-unready": f"{_START}; httpd -p {PORT} -h /tmp; {UNTIL_STOPPED}",  # answers 404
    "done": f'{_START}; echo "INFO done"',
}


def image(tag):
    return f"{IMAGE.rpartition(':')[0]}:{tag}"


def container(script=None, name="app", tag="1.0.0", **fields):
    """Runs `script` in busybox's shell, or else the tag's own command."""
    return {"name": name, "image": image(tag), **({"command": ["sh", "-c", script]} if script else {}), **fields}


async def container_status(cluster, name, namespace, check, container="app"):
    """Wait until the status of a pod's container passes `check`, and return it."""

    async def passed():
        status = (await cluster.get("Pod", name, namespace))["status"]
        entries = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        found = [entry for entry in entries if entry["name"] == container and check(entry)]
        assert found, status
        return found[0]

    return await eventually(passed)
