"""A snapshot says in which time zone its queries ran."""

import pytest
from msgspec.structs import replace

import nlsql
from nlsql.freezing.shards_merge import merge_shards
from nlsql.snapshot.file import read_snapshot, write_snapshot

from support import write_jsonl

HOUR = "SELECT extract(hour FROM timestamptz '2024-01-01 00:00Z')::int"


def zone_of(snapshot):
    return read_snapshot(snapshot).header.timezone


@pytest.fixture
def freeze(postgresql):
    def freeze(zone, out, **options):
        run = write_jsonl("run.jsonl", [{"gold_sql": HOUR, "candidates": [{"sql": "SELECT 9"}]}])
        db = freeze.db = f"{postgresql.url('shop')}&options=-c%20TimeZone%3D{zone}"
        return nlsql.freeze(run, db=db, out=out, data_version="1", **options)[0]

    return freeze


def test_each_zone_has_its_own_results(freeze):
    runs = [freeze("Asia/Tokyo", "a"), freeze("UTC", "b")]
    assert [(zone_of(r), nlsql.score(r).matched) for r in runs] == [("Asia/Tokyo", 1), ("UTC", 0)]


def test_mysql_names_its_own_zone_or_the_systems(mysql, execute):
    execute("SELECT 1", db=mysql.url("shop"))
    assert [(zone_of("out/run.jsonl"),)] == mysql.run(None, "SELECT @@system_time_zone")
    mysql.run(None, "SET GLOBAL time_zone = '+09:00'")
    try:
        execute("SELECT 1", db=mysql.url("shop"))
    finally:
        mysql.run(None, "SET GLOBAL time_zone = DEFAULT")
    assert zone_of("out/run.jsonl") == "+09:00"


def test_derived_snapshots_keep_the_zone(freeze):
    shards = [freeze("Asia/Tokyo", f"shard{n}", shard=(n, 2)) for n in (1, 2)]
    [whole] = merge_shards(shards, out="whole")
    other = freeze("Asia/Tokyo", "b", limits=nlsql.Limits(max_rows=9))
    merged = nlsql.merge([whole, other], out="m.jsonl")
    [again] = nlsql.freeze(whole, db=freeze.db, out="again", data_version="1")
    assert {zone_of(path) for path in (whole, merged.snapshot, again)} == {"Asia/Tokyo"}


def test_two_zones_do_not_meet_unnoticed(freeze):
    tokyo, utc = freeze("Asia/Tokyo", "a"), freeze("UTC", "b")
    with pytest.warns(nlsql.InputWarning, match="differ in their time zone"):
        nlsql.compare(tokyo, utc)
    with pytest.raises(nlsql.InputError, match="time zone UTC"):
        nlsql.merge([tokyo, utc], out="merged.jsonl")
    with pytest.raises(nlsql.InputError, match="time zone Asia/Tokyo"):
        nlsql.ceiling(tokyo, db=freeze.db, data_version="1")
    shards = [freeze("Asia/Tokyo", "c", shard=(1, 2)), freeze("UTC", "d", shard=(2, 2))]
    with pytest.raises(nlsql.InputError, match="in its timezone"):
        merge_shards(shards, out="whole")


def test_a_snapshot_with_no_zone_goes_with_any(freeze):
    old, new = freeze("Asia/Tokyo", "old"), freeze("Asia/Tokyo", "new")
    snapshot = read_snapshot(old)
    write_snapshot(old, replace(snapshot.header, timezone=None), snapshot.questions)
    nlsql.compare(old, new)  # A warning would be an error.
    assert nlsql.merge([old, new], out="merged.jsonl").score.matched == 1
