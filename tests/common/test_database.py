"""Statements reach Postgres with their own values, and the pool outlasts what happens to a connection."""

import asyncio
import random
from importlib import import_module

import pytest
from sqlalchemy import JSON, Enum, Integer, Numeric, TypeDecorator, bindparam, func, insert, literal, select

from roboco_bootstrap.schemas import PACKAGES
from roboco_common import connections
from roboco_common.clock import Clock
from roboco_common.database import Database
from roboco_common.errors import Invalid, Unavailable
from roboco_common.schema import answers
from tests.support.company import eventually


@pytest.fixture
async def db(storage):
    opened = Database(storage.home.database_url("journal"), 3, Clock())
    yield opened
    await opened.close()


async def test_statements_of_one_shape_each_get_their_own_values(db):
    chance, number = random.Random(1), func.generate_series(0, 20).column_valued("number")
    for _ in range(100):
        wanted, least, most = (
            chance.sample(range(20), chance.randrange(6)),
            chance.randrange(9),
            chance.randrange(5),
        )
        query = select(number, literal(str(least)).label("given")).order_by(number).limit(most)

        rows = await db.rows(
            query.where(number.in_(wanted), number >= bindparam("least", type_=Integer)), least=least
        )

        assert [(row.number, row.given) for row in rows] == [
            (n, str(least)) for n in sorted(wanted) if n >= least
        ][:most]


@pytest.mark.parametrize("package", PACKAGES.values())
def test_no_column_counts_on_what_only_the_engine_of_sqlalchemy_does(package):
    columns = [*table.columns for table in import_module(f"{package}.tables").metadata.tables.values()]

    assert [column for column in columns if column.default or column.onupdate] == []
    assert [column for column in columns if isinstance(column.type, JSON | Enum | Numeric | TypeDecorator)] == []


@pytest.mark.parametrize("ending", [Invalid("NO", "No."), Unavailable("DOWN", "Down."), asyncio.CancelledError()])
async def test_a_transaction_that_fails_leaves_nothing_and_gives_its_connection_back(db, ending):
    for _ in range(4):
        with pytest.raises(type(ending)):
            async with db.transaction() as tx:
                await tx.execute(insert(answers), request_key="undone", response=b"", answered_at=tx.now)
                raise ending

    assert await db.rows(select(answers).where(answers.c.request_key == "undone")) == []


async def test_a_cancelled_statement_does_not_go_on_in_postgres(storage, db):
    def sleepers():
        return storage.sql(
            "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'SELECT pg_sleep%'"
        )

    sleeping = asyncio.create_task(db.value(select(func.pg_sleep(100))))
    await eventually(sleepers)

    sleeping.cancel()

    await asyncio.wait([sleeping])
    assert not await sleepers()


async def test_a_connection_lost_within_a_transaction_is_an_outage(storage, db):
    with pytest.raises(Unavailable):
        async with db.transaction() as tx:
            await storage.sql(
                "SELECT pg_terminate_backend($1, 60000)", await tx.value(select(func.pg_backend_pid()))
            )

    assert await db.value(select(literal(7))) == 7


async def test_all_but_one_connection_are_closed_after_a_burst(storage, db, monkeypatch):
    monkeypatch.setattr(connections, "POOL_IDLE_SECONDS", 0.2)
    slow = select(func.pg_backend_pid(), func.pg_sleep(0.5))
    pids = set(await asyncio.gather(*(db.value(slow) for _ in range(3))))

    async def one_is_left():
        return len(await storage.sql("SELECT 1 FROM pg_stat_activity WHERE pid = ANY($1)", pids)) == 1

    assert len(pids) > 1
    await eventually(one_is_left)
