"""Keeps a user's text from acting as anything but text."""

import re

# Control characters, line separators, and the marks that reorder text.
_UNSAFE = (
    "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"
)


def printable(text: str) -> str:
    """For a terminal or XML: every control character but tab and newline is spelled out."""
    if text.isprintable():
        return text
    return re.sub(f"[{_UNSAFE}]", lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_printable_line(text: str) -> str:
    """As `printable`, with line breaks spelled out too. Spacing is left as it is."""
    return printable(text).replace("\n", "\\n")


def inert(text: str) -> str:
    """With a backslash in whatever a CI runner would take for a command in its log."""
    if "::" not in text and "##" not in text:
        return text
    return re.sub(
        r"(?m)^[^\S\n]*(?=::[\w-]+(?: .*)?::)|##(?=(?:vso|teamcity)?\[)", r"\g<0>\\", text
    )


def one_line(text: str, width: int | None = None) -> str:
    """`text` on one printable line, cut short at `width`."""
    line = printable(" ".join(text.split()))
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def markdown(text: str) -> str:
    """Text with no markup, HTML, link, mention or table border in it."""
    escaped = re.sub(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # A zero-width space stops a host from linking an address or notifying a user.
    return re.sub(r"@|:(?=//)|(?<=www)\.", r"\g<0>&#8203;", escaped)


def markdown_line(text: str) -> str:
    """As `markdown`, for a whole line, which could also start a list or underline a heading."""
    return re.sub(r"^(?=[-+=])|^\d+(?=[.)](?: |$))", r"\g<0>\\", markdown(text))


def spreadsheet(text: str) -> str:
    """A CSV cell that no spreadsheet takes for a formula. The labels reader undoes this."""
    return "'" + text if re.match(r"['\s]*[=+\-@]|'*[\t\r]", text) else text
