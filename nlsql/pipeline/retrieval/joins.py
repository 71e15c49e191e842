"""The graph of foreign keys, and the tables that a join must pass through."""

from collections.abc import Collection, Mapping, Sequence

from nlsql.pipeline.retrieval.cards import Card

Graph = Mapping[str, Collection[str]]

_LONGEST_BRIDGE = 3


def graph_of(cards: Sequence[Card]) -> Graph:
    """Each table's neighbours, whichever of the two holds the key."""
    graph: dict[str, set[str]] = {card.name: set() for card in cards}
    for card in cards:
        for key in card.foreign_keys:
            if key.table in graph and key.table != card.name:
                graph[card.name].add(key.table)
                graph[key.table].add(card.name)
    return graph


def widened(ranking: Sequence[str], k: int, graph: Graph) -> list[str]:
    """The first `k` tables, each followed by those that join it to the ones before it.

    At most `k` are added. A mere neighbour never is, since a hub's neighbours are most of a schema.
    """
    rank = {table: place for place, table in enumerate(ranking)}
    chosen: list[str] = []
    for hit in ranking[:k]:
        if hit not in chosen:
            bridge = _bridge(hit, chosen, graph, rank)
            added = sum(rank[table] >= k for table in (*chosen, *bridge))
            chosen += [hit, *bridge] if added <= k else [hit]
    return chosen


def _bridge(start: str, goal: Collection[str], graph: Graph, rank: Mapping[str, int]) -> list[str]:
    """The tables inside a shortest path from `start` to `goal`; of several, the best ranked."""
    frontier: dict[str, list[str]] = {start: []}
    seen = {start}
    for _ in range(_LONGEST_BRIDGE + 1):
        paths = sorted(frontier.items(), key=lambda end: sorted(map(rank.__getitem__, end[1])))
        frontier = {}
        for table, path in paths:
            if any(neighbour in goal for neighbour in graph[table]):
                return path
            for neighbour in set(graph[table]) - seen:
                seen.add(neighbour)
                frontier[neighbour] = [*path, neighbour]
    return []
