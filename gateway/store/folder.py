"""The state folder: the embedded database, the secret key, and a lock that tells whether they are in use."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from gateway.model.errors import SetupError

DATABASE_FILE = "plangate.db"
KEY_FILE = "secret.key"


def prepare(state: Path) -> None:
    with explained(state):
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that holds other things keeps its mode, and a mounted volume may not be ours to change.
        if not any(state.iterdir()):
            with suppress(PermissionError):
                state.chmod(0o700)


def create_database(path: Path) -> None:
    # Processes that start together can't all switch one file to write-ahead logging: SQLite would not wait.
    with explained(path.parent), path.with_name("setup.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
        try:
            with closing(sqlite3.connect(path)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.Error as error:
            raise SetupError(
                f"Can't open {path}: {error}. Check its permissions, or bring back a backup with `plangate restore`."
            ) from None


@contextmanager
def in_use(state: Path, *, alone: bool = False) -> Iterator[None]:
    with explained(state):
        lock = (state / "store.lock").open("a")
    with lock:
        try:
            fcntl.flock(lock, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            problem = "is in use. Stop the gateway first" if alone else "is being restored. Try again when that is done"
            raise SetupError(f"The store in {state} {problem}.") from None
        yield


@contextmanager
def explained(state: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"Can't use the state folder {state}: {error.strerror}. Choose another with --state."
        ) from None
