"""Fetches the programs, enters the namespaces, starts the cluster there and runs pytest beside it."""

import asyncio
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from gateway.model.errors import SetupError
from gateway.programs import NODE_PACKAGES, PACKAGES, program
from tests.nodes.rig import isolation
from tests.nodes.rig.cluster import real_cluster

INSIDE = "--inside"


def outside(arguments):
    isolation.check_host()
    for package in (*PACKAGES, *NODE_PACKAGES):  # nothing can be fetched from inside
        program(package.programs[0])
    folder = tempfile.mkdtemp(prefix="plangate-nodes-")
    code = isolation.run(sys.executable, "-m", __package__, INSIDE, folder, *arguments)
    if code == 1:
        print(f"The logs of the control plane and the nodes are in {folder}/cluster.", file=sys.stderr)
    else:
        shutil.rmtree(folder)
    return code


async def inside(folder, *arguments):
    isolation.furnish()
    async with real_cluster(Path(folder)) as environment:
        # From here on Ctrl-C is for pytest, whose fixtures need the cluster to tidy up.
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, lambda: None)
        command = sys.executable, "-m", "pytest", "-o", "testpaths=tests/nodes", *arguments
        return await (await asyncio.create_subprocess_exec(*command, env=environment)).wait()


try:
    sys.exit(asyncio.run(inside(*sys.argv[2:])) if sys.argv[1:2] == [INSIDE] else outside(sys.argv[1:]))
except SetupError as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    sys.exit(130)
