import json
import subprocess

import pytest

from gateway.programs import program


@pytest.fixture(scope="session")
def kubectl(tmp_path_factory):
    """The objects that kubectl reads in a text, without any cluster. None if it refuses the text."""
    home = tmp_path_factory.mktemp("kubectl")
    command = [program("kubectl"), "patch", "--local", "--type=merge", "--patch={}", "--output=json", "--filename=-"]

    def read(text):
        done = subprocess.run(command, input=text.encode(), capture_output=True, env={"HOME": str(home)})
        if done.returncode:
            return None
        return json.loads(b"[" + done.stdout.replace(b"\n}\n{", b"\n},{") + b"]")

    return read
