"""The pipeline against recorded HTTP traffic, with no server.

Each cassette holds the real output of HuggingFaceTB/SmolLM2-135M-Instruct (Q8_0) under llama.cpp's
server, for one of the demo's questions. So small a model proves the wiring, and no accuracy.

A request must match byte for byte, so a change to a prompt needs a new recording:

    llama-server -m SmolLM2-135M-Instruct-Q8_0.gguf -a SmolLM2-135M-Instruct --host 127.0.0.1
    LLAMA_URL=http://127.0.0.1:8080/v1 pytest tests/pipeline/runs/test_cassettes.py \
        --record-mode=rewrite
"""

import json
import os
import re
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

import nlsql
from nlsql.demo.build import build_demo
from nlsql.pipeline.models.calls import Calling
from nlsql.pipeline.models.model import Model
from nlsql.pipeline.runs.generate import generate

from support import read_jsonl

MODEL = "SmolLM2-135M-Instruct"
CASSETTES = Path(__file__).with_name("cassettes") / MODEL
QUESTIONS = ["q02", "q03", "q04", "q09", "q16", "q24"]
# The whole schema, with one repair: no embedder has a say in the requests.
OPTIONS = {"retry_on": ["error"]}


def without_address(request):
    request.uri = re.sub(r"^http://[^/]+", "http://llama.test", request.uri)
    request.headers = {"content-type": "application/json"}
    return request


@pytest.fixture(scope="module")
def vcr_config():
    return {"match_on": ["method", "uri", "raw_body"], "before_record_request": without_address}


@pytest.fixture(scope="module")
def vcr_cassette_dir():
    return str(CASSETTES)


@pytest.fixture
def default_cassette_name(question_id):
    return question_id


@pytest.fixture
def address(record_mode):
    """In a replay, a port of our own on which nothing listens."""
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        unheard = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        yield unheard if record_mode == "none" else os.environ["LLAMA_URL"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return build_demo(tmp_path_factory.mktemp("demo"))


def outcome_in_sqlite(database, gold, sql):
    """BIRD's rule, by Python's own SQLite."""
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        try:
            rows = set(connection.execute(sql))
        except sqlite3.Error:
            return "pred_error"
        return "match" if rows == set(connection.execute(gold)) else "mismatch"


@pytest.mark.vcr
@pytest.mark.parametrize("question_id", QUESTIONS)
def test_what_the_model_said_reaches_the_snapshot(question_id, demo, address, vcr, record_mode):
    snapshot = generate(
        demo.gold,
        db=demo.database,
        model=Model(id=MODEL, api_base=address, max_tokens=96, timeout=600),
        out="out",
        options=OPTIONS,
        question_ids=[question_id],
        calling=Calling(retries=0),
    )
    assert vcr.all_played or record_mode != "none"
    replies = [json.loads(response["body"]["string"]) for response in vcr.responses]
    texts = [reply["choices"][0]["message"]["content"] for reply in replies]
    _, line = read_jsonl(snapshot)
    first, [final] = line["first_pass"], line["candidates"]
    assert first.get("raw", first.get("sql")) == texts[0]
    assert final.get("raw", final.get("sql")) in texts
    assert len(replies) == 1 + ("error" in first)
    assert line["input_tokens"] == sum(reply["usage"]["prompt_tokens"] for reply in replies)
    assert line["output_tokens"] == sum(reply["usage"]["completion_tokens"] for reply in replies)
    assert "cost" not in line

    expected = "pred_error"
    if final.get("sql"):
        assert final["sql"] in final.get("raw", final["sql"])
        expected = outcome_in_sqlite(demo.database, line["gold_sql"], final["sql"])
    assert nlsql.score(snapshot).outcomes[expected] == 1


def test_the_cassettes_hold_no_key_address_or_path():
    assert sorted(path.stem for path in CASSETTES.iterdir()) == QUESTIONS
    for path in CASSETTES.iterdir():
        for exchange in yaml.safe_load(path.read_text(encoding="utf-8"))["interactions"]:
            assert list(exchange["request"]["headers"]) == ["content-type"]
            assert exchange["request"]["uri"] == "http://llama.test/v1/chat/completions"
            assert json.loads(exchange["response"]["body"]["string"])["model"] == MODEL
