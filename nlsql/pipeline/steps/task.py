"""All that the pipeline may know of a question."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Task:
    """It has no place for a gold, so nothing that is given only tasks can read one."""

    question_id: str
    db_id: str
    question: str
    evidence: str = ""
    difficulty: str = ""
