"""Keeps one comment on a pull request up to date. `action.yml` gives it its environment.

It uses only the standard library, so that any Python on the runner can run it.
"""

import hashlib
import json
import os
import urllib.request
from itertools import count
from pathlib import Path
from typing import Any

AUTHOR = "github-actions[bot]"
PAGE = 100
NO_DECISION = "### NO DECISION\n\nnlsql-gate stopped with an error. The job's log says why.\n"


def call(method: str, path: str, text: str = "") -> Any:
    url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues/{path}"
    body = json.dumps({"body": text}).encode() if text else None
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    request = urllib.request.Request(url, body, headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['TOKEN']}")
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def post(number: str, name: str, text: str) -> None:
    """Replaces the comment of this name, or adds it. Anyone can copy a mark, but not its author."""
    mark = f"<!-- nlsql-gate {hashlib.sha256(name.encode()).hexdigest()[:16]} -->\n"
    for page in count(1):
        comments = call("GET", f"{number}/comments?per_page={PAGE}&page={page}")
        for comment in comments:
            is_ours = (comment["user"] or {}).get("login") == AUTHOR
            if is_ours and comment["body"].startswith(mark):
                call("PATCH", f"comments/{comment['id']}", mark + text)
                return
        if len(comments) < PAGE:
            break
    call("POST", f"{number}/comments", mark + text)


def main() -> None:
    """A comment that cannot be posted never changes the gate's decision."""
    output, is_decided = os.environ["OUTPUT"], os.environ["DECIDED"] == "true"
    text = Path(output, "report.md").read_text(encoding="utf-8") if is_decided else NO_DECISION
    name = f"{os.environ['GITHUB_WORKFLOW']}/{os.environ['GITHUB_JOB']}/{output}"
    try:
        post(os.environ["NUMBER"], name, text)
    except OSError as error:
        print(
            f"::warning::The comment was not posted ({error}). The job needs the permission "
            "pull-requests: write, which a pull request from a fork never has."
        )


if __name__ == "__main__":
    main()
