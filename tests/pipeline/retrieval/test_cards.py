import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nlsql import InputWarning
from nlsql.pipeline.retrieval.cards import Card, CardColumn, render
from nlsql.pipeline.retrieval.descriptions import descriptions_for
from nlsql.pipeline.retrieval.words import spaced
from nlsql.sql.schema import ForeignKey

from support import BIRD, make_database

ORDERS = """
CREATE TABLE Customer(Id INTEGER PRIMARY KEY, "Home City" TEXT, Photo BLOB);
CREATE TABLE "order"(Id INTEGER PRIMARY KEY, Buyer REFERENCES customer, Lost REFERENCES gone(id));
INSERT INTO Customer VALUES (1, 'Oslo', x'00'), (2, 'L''Aquila', x'01'), (3, 'Oslo', NULL),
    (4, NULL, NULL);
INSERT INTO "order" VALUES (7, 1, x'ff');
"""
HEADER = "original_column_name,column_name,column_description,data_format,value_description\r\n"


@pytest.fixture
def orders(cards_of):
    return cards_of(make_database("shop.sqlite", ORDERS))


def test_a_card_has_types_keys_and_the_commonest_values(orders):
    customer, order = orders
    assert customer.columns == (
        CardColumn("Id", "INTEGER", samples=(1, 2, 3, 4)),
        CardColumn("Home City", "TEXT", samples=("Oslo", "L'Aquila")),
        CardColumn("Photo", "BLOB"),
    )
    assert order.primary_key == ("Id",)
    assert order.foreign_keys == (ForeignKey(("Buyer",), "Customer", ("Id",)),)
    assert order.columns[2].samples == ()


def test_every_engine_gives_the_same_samples(engine, cards_of):
    (item,) = cards_of(engine.url("shop"))
    (in_sqlite,) = cards_of(make_database("shop.sqlite"))
    assert [c.samples for c in item.columns] == [c.samples for c in in_sqlite.columns]
    assert item.columns[2].samples == ("part", "tool")
    assert ("`item`" if item.dialect == "mysql" else '"item"') in render([item])


def test_ddl(orders):
    assert render(orders).splitlines() == [
        'CREATE TABLE "Customer" (',
        '  "Id" INTEGER, -- Examples: 1, 2, 3',
        """  "Home City" TEXT, -- Examples: 'Oslo', 'L''Aquila'""",
        '  "Photo" BLOB,',
        '  PRIMARY KEY ("Id")',
        ");",
        "",
        'CREATE TABLE "order" (',
        '  "Id" INTEGER, -- Examples: 7',
        '  "Buyer", -- Examples: 1',
        '  "Lost",',
        '  PRIMARY KEY ("Id"),',
        '  FOREIGN KEY ("Buyer") REFERENCES "Customer" ("Id")',
        ");",
    ]


def test_m_schema(orders):
    assert render(orders, "m-schema").splitlines() == [
        "【Schema】",
        "# Table: Customer",
        "[",
        "(Id:INTEGER, Primary Key, Examples: [1, 2, 3]),",
        "(Home City:TEXT, Examples: ['Oslo', 'L''Aquila']),",
        "(Photo:BLOB)",
        "]",
        "# Table: order",
        "[",
        "(Id:INTEGER, Primary Key, Examples: [7]),",
        "(Buyer, Examples: [1]),",
        "(Lost)",
        "]",
        "【Foreign keys】",
        "order.Buyer=Customer.Id",
    ]


@pytest.mark.parametrize("style", ["ddl", "m-schema"])
def test_a_key_to_a_table_that_is_not_shown_is_left_out(orders, style):
    assert "Customer" not in render(orders[1:], style)


def test_a_long_value_is_cut_short(cards_of):
    script = f"CREATE TABLE t(v); INSERT INTO t VALUES ('{'x' * 5000}')"
    assert f"'{'x' * 59}…'" in render(cards_of(make_database("shop.sqlite", script)))


@given(st.text("a'\n\r\u2028\x85\x00\x1b\ud800;)-*/` ", min_size=1).map(lambda text: "x" + text))
def test_values_descriptions_and_hints_stay_text(text):
    def card(text):
        text += "\n); DROP TABLE t; --"
        return Card("t", (CardColumn("a", "", text, (text,)), CardColumn("b")), hints=(text,))

    for style, lines in (("ddl", 5), ("m-schema", 6)):
        assert len(render([card(text)], style).splitlines()) == lines
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(render([card(text)]))
        assert [row[1] for row in db.execute("PRAGMA table_info(t)")] == ["a", "b"]


def describe(content):
    make_database("dbs/shop/shop.sqlite", ORDERS)
    Path("dbs/shop/database_description").mkdir()
    Path("dbs/shop/database_description/customer.csv").write_bytes(content)


NOTES = (
    HEADER + 'home city ,home city,"the café’s\r\ntown",text,“Oslo” is the default\r\nId,,,,\r\n'
)


@pytest.mark.parametrize(
    "content",
    [
        *(NOTES.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        b"\xef\xbb\xbf" + NOTES.encode("cp1252"),
        ("ï»¿" + NOTES).encode(),
        NOTES.encode("utf-8-sig") + b"Photo,,a \x95 picture,,\r\n",
    ],
    ids=["utf-8", "mark", "utf-16", "cp1252", "mark and cp1252", "decoded mark", "mixed"],
)
def test_descriptions_are_read_in_any_encoding(cards_of, content):
    describe(content)
    identifier, city, _ = cards_of("dbs")[0].columns
    assert city.description == "the café’s town; “Oslo” is the default"
    assert identifier.description == ""


def test_a_description_file_that_cannot_be_read_costs_a_warning(cards_of):
    describe(b"some,other\nta,ble\n")
    with pytest.warns(InputWarning, match=r"customer\.csv: has no column original_column_name"):
        assert cards_of("dbs")[0].columns[1].description == ""


def test_descriptions_are_found_however_the_database_is_named():
    describe(b"")
    folder = Path("dbs/shop/database_description")
    for db in ("dbs", "dbs/shop", "dbs/shop/shop.sqlite", "dbs/{db_id}/{db_id}.sqlite"):
        assert descriptions_for(db, "shop") == folder
    assert descriptions_for("dbs/shop", "other") is None
    assert descriptions_for("postgresql://localhost/shop", "shop") is None


def test_every_column_of_birds_superhero_is_described(data, cards_of):
    cards = cards_of(BIRD / "databases", "superhero")
    assert [bool(column.description) for card in cards for column in card.columns] == [True] * 31


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("InvoiceLineId", "Invoice Line Id"),
        ("link_to_event", "link to event"),
        ("XMLFile2", "XML File 2"),
        ("UserIDs", "User IDs"),
        ("ДатаЗаказа", "Дата Заказа"),
        ("ZIP", "ZIP"),
    ],
)
def test_names_are_split_into_words(name, expected):
    assert spaced(name) == expected
