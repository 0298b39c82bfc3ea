import asyncio
import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from gateway.children import free_port
from gateway.model.audit import Event
from gateway.model.change import Status
from gateway.model.decision import PlanStatus
from gateway.model.errors import SetupError
from gateway.model.plan import digest
from gateway.settings import Settings
from gateway.store import migrate, schema
from gateway.store.store import Store
from tests.store.samples import PASSWORD, SHOP, call, entries, rehearsal, sql, step

OPEN_AND_TELL = """
import asyncio, sys
from gateway.settings import Settings
from gateway.store.store import Store
async def main():
    sys.stdin.read()
    async with Store.open(Settings(state=sys.argv[1], database_url=sys.argv[2] or None)) as store:
        print(store.keyring.sign("test"), "alembic" in sys.modules)
print(flush=True)
asyncio.run(main())
"""


async def refusal(settings):
    with pytest.raises(SetupError) as error:
        async with Store.open(settings):
            pass
    return str(error.value)


async def start_together(settings, count):
    url = settings.database_url.get_secret_value() if settings.database_url else ""
    pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
    argv = sys.executable, "-c", OPEN_AND_TELL, settings.state, url
    processes = [await asyncio.create_subprocess_exec(*argv, **pipes) for _ in range(count)]
    for process in processes:
        await process.stdout.readline()
    for process in processes:
        process.stdin.close()
    told = [(await process.stdout.read()).decode().split() for process in processes]
    assert [await process.wait() for process in processes] == [0] * count
    return told


async def test_the_migrations_make_the_schema(store):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": migrate.VERSION_TABLE})
        return compare_metadata(context, schema.metadata)

    assert await store.database.read(differences) == []
    assert ScriptDirectory(Path(migrate.__file__).with_name("migrations")).get_heads() == [schema.REVISION]


async def test_replicas_that_start_together_share_one_schema_and_key(settings):
    together = await start_together(settings, 3)
    ((signature, imported_alembic),) = await start_together(settings, 1)

    assert {told[0] for told in together} == {signature}
    assert imported_alembic == "False"


async def test_a_newer_schema_is_refused(settings, store):
    await sql(store, f"UPDATE {migrate.VERSION_TABLE} SET version_num = '9999'")

    assert "from a newer Plangate" in await refusal(settings)


async def test_a_replica_with_a_wrong_or_no_key_refuses_to_start(settings, store, tmp_path):
    other = tmp_path / "other.key"
    given = settings.model_copy(update={"secret_key_file": other})
    assert "doesn't exist" in await refusal(given)
    other.write_text("short\n")
    assert "at least 32 random characters" in await refusal(given)
    other.write_text("Zm9yIGEgdGVzdCBvbmx5LCBub3QgYSByZWFsIGtleSE=\n")
    assert "is not the key of this database" in await refusal(given)

    other.write_bytes(b"\xef\xbb\xbf" + (settings.state / "secret.key").read_bytes().strip() + b"\r\n")

    async with Store.open(given) as replica:
        assert replica.keyring.sign("a", "b", "c") == store.keyring.sign("a", "b", "c")
        assert replica.keyring.sign("a", "bc") != store.keyring.sign("a", "b", "c") != store.keyring.sign("x", "b", "c")


async def test_the_state_folder_is_private(tmp_path):
    state = tmp_path / "what? 100% #1" / "state"
    async with Store.open(Settings(state=state)) as store:
        await store.audit.add(call())
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in state.iterdir() if path.suffix != ".lock"}

    assert stat.S_IMODE(state.stat().st_mode) == 0o700
    assert modes == dict.fromkeys(("plangate.db", "plangate.db-wal", "plangate.db-shm", "secret.key"), 0o600)


async def test_a_damaged_database_or_a_file_as_the_folder_is_named(tmp_path):
    (tmp_path / "plangate.db").write_text("not a database, but long enough to have a header" * 10)

    assert "plangate restore" in await refusal(Settings(state=tmp_path))
    assert "Choose another with --state" in await refusal(Settings(state=tmp_path / "plangate.db"))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://plangate:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgres://plangate:hunter2@127.0.0.1:{closed}/postgres", "Connection refused"),
        ("postgresql://plangate:a@hunter2@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql://plangate:hunter2/a@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql://plangate:hunter2%zz@127.0.0.1:{port}/postgres", "percent-encode"),
        ("mysql://plangate:hunter2@127.0.0.1:{port}/postgres", "must start with postgresql://"),
    ],
)
async def test_a_bad_database_url_is_explained_without_its_password(postgres, tmp_path, url, cause):
    message = await refusal(Settings(state=tmp_path, database_url=url.format(port=postgres.port, closed=free_port())))

    assert cause in message
    assert "hunter2" not in message


async def test_without_the_extra_postgresql_says_what_to_install(postgres, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "gateway.store.postgres", raising=False)

    assert "plangate[postgres]" in await refusal(Settings(state=tmp_path, database_url=postgres.url()))


async def test_a_store_of_the_first_format_opens_whole(tmp_path):
    (tmp_path / "secret.key").write_text("the key of the first format's sample store")
    with closing(sqlite3.connect(tmp_path / "plangate.db")) as database:
        database.executescript(Path(__file__).with_name("format_0001.sql").read_text())

    async with Store.open(Settings(state=tmp_path)) as store:
        agent = await store.accounts.agent_for("pg_sample")
        (plan,) = (await store.plans.page(cluster="prod")).items
        (kept,) = await store.plans.rehearsals(plan.id)
        trail = await entries(store)

        assert (agent.name, agent.groups, plan.proposer) == ("copilot", ("approvers",), agent)
        assert (plan.status, plan.approvals[0].person.name) == (PlanStatus.APPLIED, "sre")
        assert (plan.steps, len(plan.approved_digest)) == ((step(status=Status.APPLIED),), 64)
        assert kept == rehearsal(data={"token": "c2VjcmV0" * 200})
        # If this changes, an upgrade voids the approvals that were given before it.
        pinned = "647b4f6dfbc7ce41ab8c8a077c5bfc56c602aa1fae9d491599e0e7b599e839a4"
        assert digest(plan.terms, plan.steps, [kept]) == pinned
        assert (await store.plans.outcomes(plan.id))[1, 0].status is Status.APPLIED
        assert [entry.event for entry in trail] == ["user_added", "key_created", "tool_call", "plan_ended"]
        assert (await store.audit.get(trail[2].id)).asked == call().asked
        assert await store.places() == [SHOP]
        assert await store.accounts.sessions.sign_in("sre", PASSWORD)
        result = await store.audit.verify()
        assert (result.problems, result.checked, (await entries(store))[-1].event) == ([], 4, Event.SIGN_IN)
