import pytest

from gateway.settings import Settings
from gateway.store.store import Store


@pytest.fixture(params=["sqlite", "postgresql"])
async def settings(request, postgres, tmp_path):
    url = await postgres.fresh_database() if request.param == "postgresql" else None
    return Settings(state=tmp_path / "state", database_url=url)


@pytest.fixture
async def store(settings):
    async with Store.open(settings) as opened:
        yield opened


@pytest.fixture
async def replica(settings, store):
    async with Store.open(settings) as opened:
        yield opened
