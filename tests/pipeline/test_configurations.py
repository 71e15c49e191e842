import re
from pathlib import Path

import pytest

from nlsql import InputError
from nlsql.pipeline.configuration import OPTIONS, choose, parse_options, read_configurations

from support import ROOT


def own(text, encoding="utf-8"):
    Path("mine.toml").write_bytes(text.encode(encoding))
    return read_configurations(Path("mine.toml"))


def test_each_rung_of_the_ladder_names_its_base():
    bases = {name: configuration.base for name, configuration in read_configurations().items()}
    assert bases == {"A": None, "B": "A", "C": "B", "D": "C", "E": "C", "F": "C", "G": "D"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_configuration_inherits_from_its_base(encoding):
    text = '[configurations.H]\r\nbase = "G"\r\nschema-style = "m-schema"\r\n'
    found = own(text + '[configurations.I]\r\nbase = "H"\r\nexamples = 1\r\n', encoding)
    assert (found["I"].schema_style, found["I"].examples, found["H"].examples) == ("m-schema", 1, 3)
    assert (found["I"].retry_on, found["I"].base) == (found["G"].retry_on, "H")


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("[configurations.H]\nsample = 3", 2, "did you mean samples"),
        ("[configurations.H]\n\nsamples = true", 3, "whole number"),
        ("[configurations.H]\nmin_agreement = nan", 2, "from 0 to 1"),
        ('[configurations.H]\ncritique = "no"', 2, "true or false"),
        ('[configurations.H]\nretry_on = ["errors"]', 2, "one of guard, error, empty"),
        ('[configurations.H]\nbase = "H"', 2, "defined above"),
        ("[configurations.a]", 1, "the name is taken"),
        ('[configurations."../H"]', 1, "names a file"),
        ("[configurations.H]\nsamples 3", 2, "not valid TOML"),
        ("[H]\nsamples = 3", None, r"\[configurations.mine\]"),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_line(text, line, cause):
    with pytest.raises(InputError, match=cause) as raised:
        own(text)
    assert (raised.value.details["file"], raised.value.details.get("line")) == ("mine.toml", line)


def test_an_unknown_configuration_is_refused_with_those_that_there_are():
    with pytest.raises(InputError, match="there are A, B, C, D, E, F, G"):
        choose("Z", read_configurations())


def test_options_are_set_from_text():
    settings = [
        *("samples=3", "critique = true", "min-agreement=0.5", "retrieval=hybrid"),
        *("retry_on=error, empty", 'vote_models=["a", "b"]', "stronger_for=3"),
        *("directives=Round, if x = 1.", "directives=Be brief."),
    ]
    changed = read_configurations()["A"].with_options(parse_options(settings))
    assert (changed.samples, changed.critique, changed.min_agreement) == (3, True, 0.5)
    assert (changed.retrieval, changed.stronger_for) == ("hybrid", "3")
    assert (changed.retry_on, changed.vote_models) == (("error", "empty"), ("a", "b"))
    assert changed.directives == ("Round, if x = 1.", "Be brief.")
    assert read_configurations()["G"].with_options(parse_options(["retry_on="])).retry_on == ()


def test_every_option_is_documented():
    page = (ROOT / "docs/reference/pipeline.md").read_text(encoding="utf-8")
    assert OPTIONS.keys() <= set(re.findall(r"(?m)^\| `(\w+)`", page))
