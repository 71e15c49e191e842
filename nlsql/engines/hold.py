"""Lets all the queries on a live database see one state of its data, whatever others write."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from nlsql.engines.execution import Batch, Query
from nlsql.errors import InputError

# Each hold takes one of the server's connections, so a run's databases take turns.
_HELD_AT_ONCE = 8


@dataclass
class Hold:
    """A state of one database. As it stands, this class is one that another machine keeps."""

    token: str
    """What a connection gives to see that state."""

    def renew(self, lost: str) -> None:
        """Replaces a token that the server has lost by one for the same data, or raises."""
        raise lost_hold()

    def close(self) -> None:
        """Lets the state go."""


HeldRun = Callable[[Sequence[Query], Mapping[str, Hold]], Generator[Batch]]
"""Runs queries, given the holds by `db_id`."""


def lost_hold() -> InputError:
    cause = (
        "the connection that kept one state of the data for the whole run was lost, and the data "
        "may have changed; nothing was scored. Run again, or if the data stands still, say so "
        "with --data-version"
    )
    return InputError("data_state_lost", cause)


def run_held(
    queries: Sequence[Query],
    database_of: Callable[[str], str],
    take_hold: Callable[[str], Hold | None],
    run: HeldRun,
) -> Generator[Batch]:
    """As `Engine.run`. Several `db_id`s may be of one database, which `take_hold` is given."""
    positions: dict[str, list[int]] = {}
    for position, query in enumerate(queries):
        positions.setdefault(database_of(query.db_id), []).append(position)
    databases = list(positions)
    for start in range(0, len(databases), _HELD_AT_ONCE):
        turn = databases[start : start + _HELD_AT_ONCE]
        own = sorted(position for database in turn for position in positions[database])
        with ExitStack() as stack:
            holds: dict[str, Hold] = {}
            for database in turn:
                # A lone query sees one state by itself.
                if len(positions[database]) > 1 and (hold := take_hold(database)):
                    stack.callback(hold.close)
                    holds |= {queries[position].db_id: hold for position in positions[database]}
            for batch in stack.enter_context(closing(run([queries[at] for at in own], holds))):
                yield [(own[at], execution) for at, execution in batch]
