"""Whose fault an error of BigQuery is. A reason that is not listed here stops the run.

The reasons are those of https://cloud.google.com/bigquery/docs/error-messages. They decide, and not
the HTTP status: the client gives 500 to a reason that it does not know, and a quota gives 403.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

import requests
from google.api_core.exceptions import GoogleAPICallError, GoogleAPIError, RetryError
from google.auth.exceptions import GoogleAuthError, TransportError

from nlsql.engines.connection import InterruptionError, OutageError, QueryError
from nlsql.errors import InputError

FAULTS = (GoogleAPIError, GoogleAuthError, requests.RequestException, ConnectionError)
"""All that a call of the client raises, when the service or the network fails it."""

OVER_CAP = "bytesBilledLimitExceeded"
_PASSING = {"backendError", "badGateway", "internalError", "quotaExceeded", "rateLimitExceeded"}
_PASSING |= {"jobBackendError", "jobInternalError", "jobRateLimitExceeded", "tableUnavailable"}
_CUT_OFF = {"stopped", "timeout"}
_BAD_SQL = {"invalidQuery", "notImplemented"}
_TOO_LARGE = {"billingTierLimitExceeded", "resourcesExceeded", "responseTooLarge"}

# A job, a connection or an external table's file can be missing too.
_MISSING_NAME = re.compile(r"(?i)not found: (table|view|dataset|project|function|routine|model)\b")
_DENIED_NAME = re.compile(r"Access Denied: (Table|Dataset|BigQuery BigQuery: User does not have)")
# Other queries use up the same room.
_SHARED_RESOURCES = re.compile(r"(?i)project or organization")
_SIGN_IN = "run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS"


class Fault(NamedTuple):
    reason: str
    message: str

    @classmethod
    def of_job(cls, error_result: Mapping[str, str]) -> Self:
        return cls(error_result.get("reason", ""), error_result.get("message", ""))

    @classmethod
    def of_call(cls, error: BaseException) -> Self:
        """Only the service's own words are kept, since the client's may quote a credential."""
        if isinstance(error, RetryError):
            return cls.of_call(error.cause)
        if isinstance(error, GoogleAPICallError):
            if error.code == 401:
                return cls("credentials", "")
            if error.errors and "reason" in error.errors[0]:
                return cls.of_job(error.errors[0])
            is_passing = error.code in (408, 429) or (error.code or 0) >= 500
            return cls("backendError" if is_passing else "unknown", f"HTTP {error.code}")
        if isinstance(error, GoogleAuthError) and not isinstance(error, TransportError):
            return cls("backendError" if error.retryable else "credentials", "no access token")
        return cls("backendError", f"no answer ({type(error).__name__})")

    @property
    def may_pass(self) -> bool:
        is_shared = self.reason == "resourcesExceeded" and _SHARED_RESOURCES.search(self.message)
        return self.reason in _PASSING or bool(is_shared)

    def of_set_up(self) -> Exception:
        """What to raise, where no SQL can be to blame."""
        if self.may_pass:
            return OutageError(str(self))
        if self.reason in _CUT_OFF:
            return InterruptionError(str(self))
        if self.reason == "credentials":
            cause = f"BigQuery's credentials are missing, expired or revoked; {_SIGN_IN}"
            return InputError("connection_failed", cause)
        return InputError("service_refused", f"BigQuery refused a request ({self})")

    def of_query(self, *, has_run: bool, scores_denied: bool) -> Exception:
        """What to raise for a query's dry run, or for its job."""
        if self.may_pass:
            return self.of_set_up()
        if self.reason in _TOO_LARGE:
            return QueryError("too_large", self.message)
        if self.reason == "accessDenied" and _DENIED_NAME.match(self.message):
            if scores_denied:
                return QueryError("sql", self.message, repeatable=False)
            advice = "grant the right, or add denied=error to the URL to score this as an error"
            return InputError("service_refused", f"BigQuery refused a query ({self}); {advice}")
        if (
            self.reason in _BAD_SQL
            or (self.reason == "notFound" and _MISSING_NAME.match(self.message))
            # In a dry run it is a malformed name. In a job, it is a file that cannot be read.
            or (self.reason == "invalid" and not has_run)
        ):
            return QueryError("sql", self.message, may_quote_data=has_run)
        return self.of_set_up()

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"
