"""Every word that is sent to a model.

A prompt is a call's key in the cache, so it holds nothing that varies from run to run. The question
ends the last message, exactly as it was asked.
"""

from collections.abc import Sequence

from nlsql.engines.registry import entry_named
from nlsql.pipeline.configuration import Configuration
from nlsql.pipeline.models.calls import Message
from nlsql.pipeline.steps.fewshot import Example
from nlsql.pipeline.steps.task import Attempt, Task
from nlsql.snapshot.model import Rows
from nlsql.wording import count

NO_SQL = "the reply holds no SQL"
EMPTY_RESULT = (
    "The query returns no rows, or only NULL. Check its filters against the sample values "
    "(spelling, letter case, date format), and its joins against the keys."
)

_SEPARATE_COLUMNS = (
    "Return each requested attribute as its own column, unless one combined string is asked for."
)
_ONLY_SQL = "Reply with the query alone, in a ```sql block."
_DIVIDE_AND_CONQUER = (
    "Divide the question into smaller ones, and write SQL for each. Then combine the parts, and "
    "simplify the whole. End your reply with the complete query, in a ```sql block."
)
# An engine's message may quote a cell of any size.
_MAX_ERROR_LENGTH = 500


def opening(
    task: Task,
    configuration: Configuration,
    *,
    dialect: str,
    schema: str,
    hints: Sequence[str],
    examples: Sequence[Example],
) -> list[Message]:
    """The first request. What questions share comes first, where a provider can cache it."""
    rules = [
        "Write one statement, which only reads.",
        "Use only the tables and columns of the schema, and quote a name that needs it.",
        *([_SEPARATE_COLUMNS] if configuration.separate_columns else []),
        *configuration.directives,
        _DIVIDE_AND_CONQUER if configuration.divide_and_conquer else _ONLY_SQL,
    ]
    role = f"You answer questions about a database with {entry_named(dialect).title} queries."
    sections = [
        f"Schema:\n{schema.strip()}",
        examples and "Solved examples, whose schemas may differ:",
        *map(_example, examples),
        hints and f"Business terms:\n{_listed(hints)}",
        _question(task.question, task.evidence if configuration.evidence else ""),
    ]
    return [
        Message("system", f"{role}\n{_listed(rules)}"),
        Message("user", "\n\n".join(str(section) for section in sections if section)),
    ]


def retry(attempt: Attempt, task: Task, problem: str) -> list[Message]:
    return _follow_up(attempt, task, f"{problem}\nWrite a corrected query.")


def failure(message: str) -> str:
    return f"That failed: {message[:_MAX_ERROR_LENGTH]}"


def critique(attempt: Attempt, task: Task, rows: Rows) -> list[Message]:
    request = (
        f"{_shape(rows)}\nDoes that fit the question: just the columns that it asks for, and as "
        "many rows as it implies? If so, repeat the query. If not, write a corrected one."
    )
    return _follow_up(attempt, task, request)


def _shape(rows: Rows) -> str:
    """Describes a result without its values."""
    columns = rows.columns or ()
    size = f"{count(rows.row_count, 'row')} of {count(len(columns), 'column')}"
    text = f"The query returns {size} ({', '.join(columns)})."
    if rows.row_count and rows.blank:
        text += " Every value is NULL."
    if rows.digests.set != rows.digests.bag:
        text += " Some rows are repeated."
    return text


def _follow_up(attempt: Attempt, task: Task, text: str) -> list[Message]:
    """The two messages that follow the opening ones."""
    # Some providers refuse an empty message, but a small model copies any stand-in for its reply.
    said = f"```sql\n{attempt.sql}\n```" if attempt.sql else attempt.reply.strip() or "(no SQL)"
    return [Message("assistant", said), Message("user", f"{text}\n\nQuestion: {task.question}")]


def _example(example: Example) -> str:
    return f"{_question(example.question, example.evidence)}\n```sql\n{example.sql.strip()}\n```"


def _question(question: str, evidence: str) -> str:
    return f"Evidence: {evidence}\nQuestion: {question}" if evidence else f"Question: {question}"


def _listed(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
