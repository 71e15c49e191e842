"""What a provider's reason for ending a reply means."""

import re

from nlsql.pipeline.models.calls import Planned, Reply
from nlsql.pipeline.models.faults import OutageError

CUT_OFF = "the reply was cut off at the token limit"
EMPTY = "the reply is empty"
_NO_ANSWER = {
    "length": CUT_OFF,
    "model_length": "the reply was cut off at the end of the context window",
    "repetition": "the reply was cut off for repeating itself",
    "content_filter": "the provider's content filter stopped the reply",
}
# LiteLLM calls every reason that it does not know "stop", so it is the good ones that are listed.
_WHOLE = re.compile(
    r"|stop(_sequences?|_token|_word)?|end(_turn|_of_turn|_of_text)?|eos(_token)?"
    r"|completed?|finish(ed)?|done|normal|success|(tool|function)_(calls?|use)",
    re.IGNORECASE,
)


def error_of(mapped: str, native: str) -> str | None:
    """Why a reply is no answer, by LiteLLM's word for its ending and the provider's own.

    Raises `OutageError` if it was not the model or a limit that ended it.
    """
    error = _NO_ANSWER.get(native) or _NO_ANSWER.get(mapped)
    if error or _WHOLE.fullmatch(native):
        return error
    raise OutageError(f"the provider did not finish the reply (its reason: {native[:60]!r})")


def may_be_broken_off(reply: Reply, call: Planned) -> bool:
    """Earlier releases cached such replies as whole, and kept no ending. These signs remain."""
    if reply.ending is not None or reply.error not in (None, EMPTY):
        return False
    limit = call.parameters.get("max_tokens")
    is_at_limit = isinstance(limit, int) and reply.output_tokens >= limit
    return is_at_limit or reply.error == EMPTY or reply.text.count("```") % 2 == 1
