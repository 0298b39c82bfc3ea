"""Pinned npm packages, fetched once into the user's cache."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from gateway.programs import program


def node_environment():
    return os.environ | {"PATH": f"{program('node').parent}{os.pathsep}{os.environ['PATH']}"}


def node_modules(package, version):
    """The `node_modules` folder that holds this package and what it needs."""
    folder = user_cache_path("plangate") / "npm" / f"{package.replace('/', '+')}@{version}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(dir=folder.parent))
        install = ["install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund", f"--prefix={staging}"]
        subprocess.run([program("npm"), *install, f"{package}@{version}"], check=True, env=node_environment())
        try:
            staging.rename(folder)
        except OSError:  # Another process was first.
            shutil.rmtree(staging)
    return folder / "node_modules"
