"""Text as the words that it is compared by."""

import re
import unicodedata
from itertools import pairwise

_NOT_A_LETTER = re.compile(r"[^\w\s]|_")
# Chinese and Japanese put no space between words.
_IDEOGRAPH = re.compile("[\u3040-\u30ff\u3400-\u9fff]")


def words(text: str) -> list[str]:
    """Without case, punctuation or a letter's typographic form. Signs such as `<` count."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _IDEOGRAPH.sub(r" \g<0> ", _NOT_A_LETTER.sub(_separator, folded)).split()


def _separator(found: re.Match[str]) -> str:
    category = unicodedata.category(found[0])
    if category.startswith("M"):  # An accent or a vowel sign, which belongs to its letter.
        return found[0]
    if category == "Cf":  # Invisible, as a soft hyphen is.
        return ""
    return f" {found[0]} " if category in ("Sm", "Sc") else " "


def spaced(name: str) -> str:
    """`InvoiceLine`, `invoice_line` and `XMLFile2` as the words that they are made of."""
    letters = [name[:1]]
    for at, (before, letter) in enumerate(pairwise(name), 1):
        rest = name[at + 1 :]
        # The s of `UserIDs` starts no word.
        ends_acronym = before.isupper() and rest[:1].islower() and not re.match("s(?![a-z])", rest)
        starts_word = letter.isupper() and (before.islower() or before.isdigit() or ends_acronym)
        starts_number = before.isalpha() and letter.isdigit()
        letters.append(f" {letter}" if starts_word or starts_number else letter)
    return " ".join("".join(letters).replace("_", " ").split())
