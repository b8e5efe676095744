import os
from secrets import token_hex

import pytest
from sqlalchemy import make_url

from storage.ledger.database import Ledger
from storage.ledger.engine import open_engine


@pytest.fixture(scope="session")
def postgres_database():
    """A database of its own for each test process, since locks belong to a database."""
    if not (server := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("needs a PostgreSQL server in TEST_POSTGRES_URL")
    import psycopg

    name, address = f"kellybot_test_{token_hex(4)}", make_url(server).set(drivername="postgresql")
    with psycopg.connect(address.render_as_string(False), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield address.set(database=name).render_as_string(False)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres_url(postgres_database):
    import psycopg

    with psycopg.connect(postgres_database, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return postgres_database


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgresql" else None


@pytest.fixture
def ledger(home, url):
    engine = open_engine(home, url)
    yield Ledger(engine)
    engine.dispose()
