"""What the engines' own functions and system tables can show of a user's data."""

import re

READS_ANYTHING = re.compile(
    r"""(query|table|schema|database|cursor)_to_xml\w* | ts_stat | ts_rewrite | dblink\w*
    | crosstab\d? | connectby | pg_read_\w*file | lo_(get|import) | loread | load_file
    | pg_logical_slot_\w+ | pg_stat_get_\w*activity | get_raw_page
    | json_execute_serialized_sql | identifier | external_query | result_scan | system\$\w+""",
    re.VERBOSE,
)
"""Functions that take SQL or a table's name as text, or that read the database's files."""

MAKES_ROWS = re.compile(
    r"""unnest | explode\w* | flatten | range | repeat(_row)? | generator | generate_\w+
    | jsonb?_(each|tree|table|array_elements|object_keys|to_record|populate_record|path_query)\w*
    | regexp_(matches|split_to_table) | (string|split|strtok_split)_to_table | xmltable
    | pragma_(table_x?info|table_list|foreign_key_list|index_\w+)
    | duckdb_(tables|columns|views|schemas|constraints)""",
    re.VERBOSE,
)
"""Table functions that read no data but their arguments."""

READS_FILES = re.compile(r"read_\w+|(parquet|delta|iceberg)_scan")

HOLDS_NO_DATA = re.compile(
    r"""dual | (main\.)?sqlite_(master|schema)
    | information_schema\.(tables|columns|views|schemata|\w+_constraints|\w+_column_usage)
    | (pg_catalog\.)?pg_(tables|views|matviews|indexes|class|namespace|attribute|type|constraint)
    | (pg_catalog\.)?pg_timezone_names | duckdb_(tables|columns|views|schemas|constraints)""",
    re.VERBOSE,
)
"""System tables that describe the schema. Others, such as `pg_stats`, may quote values."""
