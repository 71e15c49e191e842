import pytest

from nlsql.engines.execution import Limits, Query
from nlsql.engines.session import open_session
from nlsql.errors import InputError
from nlsql.pipeline.retrieval.cards import read_cards
from nlsql.pipeline.retrieval.descriptions import descriptions_for
from nlsql.pipeline.retrieval.embedding import embedder

from support import require


@pytest.fixture(scope="session")
def cards_of():
    """Reads a database's cards through its engine."""

    def read(db, db_id="shop"):
        with open_session(db, limits=Limits(), cache=False) as session:
            name = session.find([db_id])[db_id]
            database = session.describe([name])[name]

            def ask(statements):
                queries = [Query(name, sql) for sql in statements]
                session.run(queries)
                return [session[query] for query in queries]

            descriptions = descriptions_for(db, db_id)
            return read_cards(database.tables, ask, descriptions, dialect=session.engine.name)

    return read


@pytest.fixture(scope="session")
def default_embedder():
    model = embedder()
    try:
        assert model.identity
    except InputError as error:
        require(False, f"the default embedder ({error})")
    return model
