"""The images that every real node holds: one layer of busybox, under tags that differ in their command."""

import io
import json
import platform
import subprocess
import tarfile
from hashlib import sha256

from gateway.programs import program
from tests.nodes.workloads import COMMANDS, image

PAUSE = "registry.example/pause:1"


def write_archive(path):
    """In the form of `docker save`."""
    layer = _layer()
    commands = {image(tag): ["sh", "-c", script] for tag, script in COMMANDS.items()} | {PAUSE: ["sleep", "inf"]}
    files, manifest = {"layer.tar": layer}, []
    for number, (name, command) in enumerate(commands.items()):
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": {"Cmd": command, "Env": ["PATH=/bin", f"VERSION={name.rpartition(':')[2]}"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256(layer).hexdigest()}"]},
        }
        files[f"{number}.json"] = json.dumps(config).encode()
        manifest.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": ["layer.tar"]})
    files["manifest.json"] = json.dumps(manifest).encode()
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            archive.addfile(_entry(name, size=len(content)), io.BytesIO(content))


def _layer():
    busybox, buffer = program("busybox"), io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as layer:
        layer.addfile(_entry("bin", type=tarfile.DIRTYPE, mode=0o755))
        layer.addfile(_entry("tmp", type=tarfile.DIRTYPE, mode=0o1777))
        layer.add(busybox, "bin/busybox")
        for applet in subprocess.check_output([busybox, "--list"], text=True).split():
            if applet != "busybox":
                layer.addfile(_entry(f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox"))
    return buffer.getvalue()


def _entry(name, **fields):
    entry = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(entry, field, value)
    return entry
