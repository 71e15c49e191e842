"""Sends calls to Langfuse, when that is asked for."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from nlsql.errors import InputError, needing_extra
from nlsql.pipeline.models.calls import Planned, Reply
from nlsql.remote.credentials import redact

# The address is required too, so that prompts go to no host that the user did not name.
_VARIABLES = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY", "LANGFUSE_BASE_URL")


class Tracer:
    def __init__(self) -> None:
        settings = {"LANGFUSE_BASE_URL": os.environ.get("LANGFUSE_HOST"), **os.environ}
        if missing := [name for name in _VARIABLES if not settings.get(name)]:
            raise InputError(
                "missing_option", f"--trace needs {', '.join(missing)}", option="trace"
            )
        with needing_extra("tracing", "--trace"):
            from langfuse import Langfuse
            from opentelemetry.sdk.trace import TracerProvider

        # A provider of our own leaves alone the tracing of a program that uses this library.
        self._langfuse = Langfuse(tracer_provider=TracerProvider(shutdown_on_exit=False))

    def span(self, name: str) -> AbstractContextManager[object]:
        return self._langfuse.start_as_current_observation(name=name)

    def generation(self, step: str, call: Planned, complete: Callable[[Planned], Reply]) -> Reply:
        """Traces `complete(call)`. A cached reply used nothing, so no bill counts it twice."""
        secrets = call.model.secrets
        parameters: dict[str, Any] = call.parameters
        with self._langfuse.start_as_current_observation(
            name=step,
            as_type="generation",
            model=call.model.id,
            model_parameters=parameters,
            input=[
                {"role": role, "content": redact(text, secrets)} for role, text in call.messages
            ],
        ) as generation:
            reply = complete(call)
            paid = 0 if reply.cached else 1
            generation.update(
                output=redact(reply.text, secrets),
                metadata={"cached": reply.cached, "sample": call.sample},
                usage_details={
                    "input": paid * reply.input_tokens,
                    "output": paid * reply.output_tokens,
                },
                cost_details=None if reply.cost is None else {"total": paid * reply.cost},
                level="WARNING" if reply.error else None,
                status_message=reply.error,
            )
            return reply

    def flush(self) -> None:
        self._langfuse.flush()
