import os
import shutil
import signal
import socket
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from msgspec.structs import replace

from nlsql import InputError, InputWarning
from nlsql.pipeline.models.client import Calling, Client
from nlsql.pipeline.models.model import Model
from nlsql.pipeline.retrieval import embedding, store
from nlsql.pipeline.retrieval.cards import Card, CardColumn
from nlsql.pipeline.retrieval.embedding import HostedEmbedder, embedder
from nlsql.pipeline.retrieval.index import MODES, Index, passages
from nlsql.pipeline.retrieval.joins import graph_of, widened
from nlsql.pipeline.retrieval.words import words
from nlsql.sql.schema import ForeignKey

from replay import ReplayServer


def card(table, *columns, to=(), **more):
    columns = [
        column if isinstance(column, CardColumn) else CardColumn(column) for column in columns
    ]
    keys = tuple(ForeignKey(("ref",), parent, ("id",)) for parent in to)
    return Card(table, tuple(columns), foreign_keys=keys, **more)


CARDS = [
    card("Doctor", "FullName", CardColumn("Ward", samples=("Cardiology",))),
    card("InvoiceLine", "UnitPrice", to=["Doctor"]),
    card("Vehicle", "Make", CardColumn("Km", description="the odometer's reading")),
    card("Weather", "Rainfall", hints=('"scorcher" means a hot day',)),
]


class Counting:
    """A vector of word counts. It notes what it was asked for."""

    name = "counting"

    def __init__(self, identity="one", size=64):
        self.identity, self.size, self.texts = identity, size, []

    def embed(self, texts):
        self.texts += texts
        buckets = [[zlib.crc32(w.encode()) % self.size for w in words(text)] for text in texts]
        return [[found.count(bucket) for bucket in range(self.size)] for found in buckets]


def best(index, question, mode="hybrid"):
    (found,) = index.search(question, mode=mode, k=1)
    return found.name


def folders():
    return {path.name: path.stat().st_ino for path in Path("store/indexes").iterdir()}


def test_bm25_reads_camel_case_values_descriptions_and_hints_with_no_embedder():
    index = Index(CARDS, None, None)
    for question, table in {
        "the highest prices": "InvoiceLine",
        "sum of unitprice": "InvoiceLine",
        "Who works in cardiology?": "Doctor",
        'the "odometer reading" AND (': "Vehicle",
        "How many scorchers?": "Weather",
    }.items():
        assert best(index, question, "bm25") == table


def test_dense_search_finds_a_table_by_meaning(default_embedder):
    index = Index(CARDS, default_embedder, None)
    assert best(index, "How many cars?", "bm25") != "Vehicle"
    assert best(index, "How many cars?", "dense") == best(index, "How many cars?") == "Vehicle"


def test_the_last_column_of_a_wide_table_is_found(default_embedder):
    from tokenizers import Tokenizer

    dense_text = CardColumn("note", description="7,!" * 900)
    wide = card("Survey", *(f"q{n}" for n in range(200)), dense_text, "FavouriteIceCream")
    tokenizer = Tokenizer.from_file(str(embedding._default_folder() / "tokenizer.json"))
    tokenizer.no_truncation()
    assert max(len(tokenizer.encode(text)) for text in passages(wide)) <= 512
    assert (
        best(Index([*CARDS, wide], default_embedder, None), "gelato flavour", "dense") == "Survey"
    )


@pytest.mark.parametrize("mode", MODES)
def test_any_question_gets_k_tables(mode):
    index = Index([*CARDS, card("_"), card("t\ud7ff", "\ud800")], Counting(), None)
    for question in ("", "???", "the", "\ud800 a \x00", "zebra " * 5000):
        assert len(index.search(question, mode=mode, k=2, widen=False)) == 2
    assert len(index.search("make", mode=mode, k=99)) == 6
    assert Index([], Counting(), None).search("make", mode=mode) == []


def test_widening_adds_the_bridge_and_no_other_neighbour():
    cards = [card("student"), card("course"), card("link", to=["student", "course"])]
    index = Index([*cards, card("locker", to=["student"])], None, None)
    for widen, added in ((False, set()), (True, {"link"})):
        found = index.search("students and courses", mode="bm25", k=2, widen=widen)
        assert {each.name for each in found} == {"student", "course"} | added


@pytest.mark.parametrize(
    ("joins", "ranking", "k", "expected"),
    [
        ("ax xb ay yb", "abyx", 2, "aby"),  # of two bridges, the better ranked
        ("ax xb ay yz zb", "abyzx", 2, "abx"),  # the shorter, though ranked lower
        ("ab ax xb", "abx", 2, "ab"),  # already joined
        ("ax by", "abxy", 2, "ab"),  # cannot be joined
        ("ax xy yz zb", "abxyz", 2, "ab"),  # would more than double the tables
        ("ax xy yz zb", "abcxyz", 3, "abzyxc"),
        ("aw wx xy yz zb", "abcdwxyz", 4, "abcd"),  # too far apart
        ("ad db aa", "abcd", 4, "abdc"),  # a hit that is a bridge moves up
    ],
)
def test_bridges(joins, ranking, k, expected):
    cards = [card(t, to=[b for a, b in joins.split() if a == t]) for t in ranking]
    assert "".join(widened(ranking, k, graph_of(cards))) == expected


def test_an_index_is_rebuilt_exactly_when_its_inputs_change():
    def rebuilt(cards, model):
        before = folders()
        assert best(Index(cards, model, Path("store")), "rainfall") == "Weather"
        assert before.items() <= folders().items()
        return len(folders()) - len(before), model.texts[:-1]

    best(Index(CARDS, Counting(), Path("store")), "rainfall")
    assert rebuilt(CARDS, Counting()) == (0, [])
    assert rebuilt([replace(CARDS[0], primary_key=("Ward",)), *CARDS[1:]], Counting()) == (0, [])
    hinted = [replace(CARDS[0], hints=("new",)), *CARDS[1:]]
    assert rebuilt(hinted, Counting()) == (2, ["Doctor: new"])
    built, embedded = rebuilt(CARDS, Counting("two"))
    assert (built, set(embedded)) == (1, {text for each in CARDS for text in passages(each)})


def test_an_index_embeds_its_cards_once():
    model = Counting()
    index = Index(CARDS, model, Path("store"))
    assert {best(index, "rainfall" + "?" * n) for n in range(4)} == {"Weather"}
    assert model.texts.count("Weather") == 1


def test_indexes_in_memory_are_apart():
    first, second = Index(CARDS[:2], None, None), Index(CARDS[2:], None, None)
    assert [best(first, "price", "bm25"), best(second, "rainfall", "bm25")] == [
        "InvoiceLine",
        "Weather",
    ]
    assert best(first, "unit", "bm25") == "InvoiceLine"
    assert not list(Path().iterdir())


BUILDER = """
import pathlib, sys
from nlsql.pipeline.retrieval.store import open_table

def build(database, name):
    table = database.create_table(name, [{"by": "child"}])
    print("built", flush=True)
    sys.stdin.readline()
    return table

for inputs in ("outrun", "killed"):
    print(open_table(pathlib.Path("store"), [inputs], build).to_arrow()["by"][0])
"""


def test_another_process_may_be_building_the_same_index():
    def opened(inputs):
        def build(database, name):
            return database.create_table(name, [{"by": "parent"}])

        return store.open_table(Path("store"), [inputs], build).to_arrow()["by"].to_pylist()

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", BUILDER], **pipes) as child:
        assert child.stdout.readline() == "built\n"
        assert opened("outrun") == ["parent"]
        print(file=child.stdin, flush=True)
        assert [child.stdout.readline(), child.stdout.readline()] == ["parent\n", "built\n"]
        child.kill()
    assert child.returncode == -signal.SIGKILL
    assert opened("killed") == ["parent"]
    [draft] = Path("store/indexes").glob(".*")
    os.utime(draft, (0, 0))
    opened("others")
    assert not list(Path("store/indexes").glob(".*"))


def test_a_damaged_index_is_built_again():
    best(Index(CARDS, None, Path("store")), "rainfall", "bm25")
    next(Path("store").glob("indexes/*/*/data/*")).write_bytes(b"")
    with pytest.warns(InputWarning, match="was damaged"):
        assert best(Index(CARDS, None, Path("store")), "rainfall", "bm25") == "Weather"


def test_search_goes_on_if_the_index_cannot_be_kept():
    Path("store").write_text("a file")
    with pytest.warns(InputWarning, match="going on without it"):
        assert best(Index(CARDS, None, Path("store")), "rainfall", "bm25") == "Weather"


def test_another_model_under_the_same_name_is_noticed():
    best(Index(CARDS, Counting(), Path("store")), "rainfall")
    with pytest.raises(InputError, match="vectors of different sizes"):
        best(Index(CARDS, Counting(size=32), Path("store")), "rainfall")


def test_once_downloaded_the_default_makes_no_connection(default_embedder, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda *call: attempts.append(call) or 1 / 0)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *call, **_: attempts.append(call) or 1 / 0)
    embedding._load.cache_clear()
    assert embedder().embed(["a question"]).shape == (1, 384)
    assert attempts == []


def test_a_failed_download_says_what_to_do(monkeypatch):
    def refuse(*_):
        raise ConnectionError("http://user:secret@proxy")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match="give --embedder a folder") as raised:
        embedder().embed(["a question"])
    assert "secret" not in str(raised.value)


def test_a_folder_serves_as_the_model(default_embedder):
    shutil.copytree(embedding._default_folder(), "mine", copy_function=os.symlink)
    mine = embedder("mine")
    assert (mine.name, mine.identity) == ("mine", default_embedder.identity)
    assert mine.embed(["a car"]) == pytest.approx(default_embedder.embed(["a car"]))

    Path("mine/onnx/model.onnx").unlink()
    with pytest.raises(InputError, match=r"lacks onnx/model\.onnx"):
        embedder("mine").embed(["a car"])
    Path("mine/model.onnx").write_text("cut short")
    with pytest.raises(InputError, match="cannot be loaded"):
        embedder("mine").embed(["a car"])
    with pytest.raises(InputError, match="no such folder"):
        embedder("./absent", hosted=Counting)


def test_a_hosted_embedder_is_called_once_for_each_text():
    with ReplayServer() as server:
        model = Model(name="small", id="openai/embed", api_base=server.url)
        for _ in range(2):
            with Client(Calling()) as client:
                hosted = embedder("small", lambda _: HostedEmbedder(client, model))
                assert best(Index(CARDS, hosted, Path("store")), "Weather", "dense") == "Weather"
                assert best(Index(CARDS, hosted, Path("store")), "make", "dense") == "Vehicle"
    sent = [text for request in server.embeddings for text in request["input"]]
    assert sorted(sent) == sorted(["make", *(text for each in CARDS for text in passages(each))])
    assert hosted.name == "openai/embed"
