import asyncio
import sqlite3
import sys
from contextlib import closing

import pytest

from gateway.model.errors import Code, Failure
from gateway.settings import Settings
from gateway.store.store import Store
from tests.store.samples import call, entries, plan

ADD_AND_DIE = """
import asyncio, os, sys
from gateway.settings import Settings
from gateway.store.store import Store
from tests.store.samples import call
async def main():
    async with Store.open(Settings(state=sys.argv[1])) as store:
        for _ in range(700):
            await store.audit.add(call())
        os.kill(os.getpid(), 9)
asyncio.run(main())
"""


@pytest.fixture
async def on_postgres(postgres, tmp_path):
    url = await postgres.fresh_database()
    async with Store.open(Settings(state=tmp_path, database_url=url)) as store:
        await store.audit.add(call(name="before"))
        yield store


async def all_fail(*attempts):
    for result in await asyncio.gather(*attempts, return_exceptions=True):
        assert isinstance(result, Failure)
        assert result.code is Code.STORE_UNAVAILABLE
        assert "127.0.0.1" not in result.message


def everything(store):
    return store.ping(), store.accounts.agent_for("pg_x"), store.audit.add(call()), store.plans.save(plan())


async def works_and_kept_nothing_refused(store):
    await store.audit.add(call(name="after"))
    assert [entry.name for entry in await entries(store)] == ["before", "after"]
    assert (await store.plans.page()).items == []


async def test_a_stopped_database_fails_every_call_and_service_resumes(postgres, on_postgres):
    await postgres.stop()
    try:
        await all_fail(*everything(on_postgres))
    finally:
        await postgres.resume()

    await works_and_kept_nothing_refused(on_postgres)


async def test_a_restart_between_two_calls_fails_neither(postgres, on_postgres):
    await asyncio.gather(*(on_postgres.ping() for _ in range(8)))
    await postgres.stop()
    await postgres.resume()

    await works_and_kept_nothing_refused(on_postgres)


async def test_a_hung_database_fails_every_call_and_service_resumes(postgres, on_postgres):
    with postgres.frozen():
        await all_fail(*(attempt for _ in range(5) for attempt in everything(on_postgres)))

    await works_and_kept_nothing_refused(on_postgres)


async def test_a_read_only_database_fails_writes_and_service_resumes(postgres, on_postgres):
    name = on_postgres.database.name.rpartition("/")[2]
    await postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    await postgres.execute(f"SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = '{name}'")
    await all_fail(on_postgres.audit.add(call()), on_postgres.plans.save(plan()))
    await all_fail(on_postgres.ping())

    # As after a failover: the connections that were made meanwhile stay read-only for good.
    await postgres.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")

    await on_postgres.ping()
    await works_and_kept_nothing_refused(on_postgres)


async def test_a_locked_file_holds_up_neither_the_loop_nor_reads(tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.store.sqlite._LOCK_SECONDS", 1)
    async with Store.open(Settings(state=tmp_path)) as store:
        await store.audit.add(call(name="before"))
        with closing(sqlite3.connect(tmp_path / "plangate.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            await all_fail(store.audit.add(call()), store.plans.save(plan()))
            waiting = asyncio.create_task(store.audit.add(call(name="waited")))
            for _ in range(3):
                await asyncio.sleep(0)
            assert (await store.accounts.agent_for("pg_x"), waiting.done()) == (None, False)
        await waiting

        assert [entry.name for entry in await entries(store)] == ["before", "waited"]


async def test_every_entry_that_was_added_outlives_a_kill(tmp_path, pytestconfig):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", ADD_AND_DIE, tmp_path, cwd=pytestconfig.rootpath
    )
    assert await process.wait() == -9

    async with Store.open(Settings(state=tmp_path)) as store:
        assert len(await entries(store)) == 700
