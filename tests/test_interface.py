"""A program written against a release keeps working."""

from interface import RELEASED, facts


def test_every_released_name_argument_flag_and_json_key_is_still_there():
    released = RELEASED.read_text(encoding="utf-8").splitlines()
    assert len(released) > 1000
    assert sorted(set(released) - facts()) == []
