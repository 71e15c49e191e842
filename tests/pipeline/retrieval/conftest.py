import json

import pytest

from nlsql.engines.cache import Cache
from nlsql.engines.execution import Limits, Query
from nlsql.engines.registry import connect
from nlsql.engines.sweep import Executions
from nlsql.errors import InputError
from nlsql.pipeline.retrieval.cards import read_cards
from nlsql.pipeline.retrieval.descriptions import descriptions_for
from nlsql.pipeline.retrieval.embedding import embedder

from support import require


@pytest.fixture(scope="session")
def cards_of():
    """Reads a database's cards through its engine."""

    def read(db, db_id="shop"):
        with Cache(None) as cache, Executions() as done:
            engine = connect(db, cache)
            name = engine.find([db_id])[db_id]
            database = engine.describe(name)

            def ask(statements):
                queries = [Query(name, sql) for sql in statements]
                done.run(queries, engine, {name: database}, limits=Limits(), cache=cache)
                return [json.loads(done[query].rows or "null") for query in queries]

            descriptions = descriptions_for(db, db_id)
            return read_cards(database.tables, ask, descriptions, dialect=engine.name)

    return read


@pytest.fixture(scope="session")
def default_embedder():
    model = embedder()
    try:
        assert model.identity
    except InputError as error:
        require(False, f"the default embedder ({error})")
    return model
