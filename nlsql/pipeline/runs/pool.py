"""Reads a few-shot pool from a gold file of any format."""

from pathlib import Path

from nlsql.errors import StrPath
from nlsql.importers.gold import read_gold
from nlsql.pipeline.retrieval.embedding import Embedder
from nlsql.pipeline.steps.fewshot import Example, Pool


def read_pool(path: StrPath, embedder: Embedder, directory: Path | None = None) -> Pool:
    """`directory` keeps the embeddings of its questions from one run to the next."""
    gold = read_gold(Path(path))
    source, examples = gold.source, []
    for position, (_, db_id, record) in enumerate(gold.questions):
        for field in ("question", "gold_sql"):
            if not (isinstance(record.get(field), str) and record[field].strip()):
                cause = f"the example has no {field}; a few-shot pool needs questions and their SQL"
                raise source.error(position, "missing_field", cause, field=field)
        question, sql = record["question"].strip(), record["gold_sql"].strip()
        evidence = str(record.get("evidence") or "").strip()
        examples.append(Example(question, sql, db_id or "", evidence))
    return Pool(
        examples, source.sha256, embedder, directory, file=source.path, line_of=source.line_of
    )
