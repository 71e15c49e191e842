"""A card as the text that search reads."""

import textwrap
from collections.abc import Iterator

from nlsql.pipeline.retrieval.cards import Card, CardColumn
from nlsql.pipeline.retrieval.words import spaced
from nlsql.wording import as_unicode

# A token is at least a character, so a passage always fits the default model's 512 tokens.
_TITLE_WIDTH = 100
_BODY_WIDTH = 400


def document(card: Card) -> str:
    """For BM25. Names stand both whole and in parts, as its tokenizer does not split camelCase."""
    names = [card.name, *(column.name for column in card.columns)]
    whole = [name for name in names if spaced(name) != name.replace("_", " ")]
    parts = [spaced(card.name), *map(_about, card.columns), *card.hints, *whole]
    return as_unicode("\n".join(parts))


def passages(card: Card) -> list[str]:
    """For an embedder, which reads only the start of a long text and blurs one of many topics.

    So the table's outline, each column and each hint stands alone, under the table's name.
    """
    title = spaced(card.name)[:_TITLE_WIDTH]
    outline = ", ".join(spaced(column.name) for column in card.columns)
    bodies = [outline, *map(_about, card.columns), *card.hints]
    pieces = (piece for body in bodies for piece in textwrap.wrap(body, _BODY_WIDTH))
    texts = [title or "table", *(f"{title}: {piece}" for piece in pieces)]
    return list(dict.fromkeys(map(as_unicode, texts)))


def _about(column: CardColumn) -> str:
    return ". ".join(
        filter(None, [spaced(column.name), column.description, ", ".join(_text(column))])
    )


def _text(column: CardColumn) -> Iterator[str]:
    """A number or a date says nothing of which table a question means."""
    return (s for s in column.samples if isinstance(s, str) and any(map(str.isalpha, s)))
