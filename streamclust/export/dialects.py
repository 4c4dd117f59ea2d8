"""What differs between SQL engines: mainly how a column of an unknown type is read.

The templates are constant text in their engine's own dialect. Their columns `x` and `y` are
replaced in the parsed tree, so no name of a user's is ever pasted into SQL.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Dialect(NamedTuple):
    double: str  # the type
    # One for each operation that reads a column. `text` is the first half of `category`.
    number: str
    text: str
    vector: str  # with {length}
    element: str  # with {position} from 0, or {ordinal} from 1
    clock: str
    instant: str
    # For conditions.
    without_nan: str = "CASE WHEN lower(CAST(x AS STRING)) <> 'nan' THEN y END"
    remainder: str = "x % nullif(y, 0)"
    written: str | None = None  # if it differs from `number`
    bytewise: str = "x"
    like: str = "x LIKE y"
    # What the parts of a pattern become, unless they stand for themselves.
    pattern: Mapping[str, str] = {"\\%": "\\%", "\\_": "\\_", "\\\\": "\\\\"}
    # How the clusters' scores are computed, as `sql.py` explains.
    form: Literal["columns", "lists", "subquery"] = "columns"
    most_columns: int | None = None
    most_bytes: int | None = None  # of a query
    refuses_underflow: bool = False
    can_rename: bool = False  # a column of a star, whether the table has it or not


_ZONE = ":[0-9]{2}([.][0-9]+)? ?(Z|UTC|[-+][0-9]{2}(:?[0-9]{2})?)$"
_NUMBER = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$"

_DUCKDB_TEXT = "regexp_replace(trim(CAST(x AS TEXT)), '^([0-9]{2}:)', '1970-01-01 \\1')"
_DUCKDB_WRITTEN = f"regexp_replace({_DUCKDB_TEXT}, '(:[0-9.]+) ?(Z|UTC|[-+][0-9:]+)$', '\\1')"
_DUCKDB_ZONED = f"regexp_replace({_DUCKDB_TEXT}, '^(.{{16}}) ?([-+ZU])', '\\1:00\\2')"
_DUCKDB = Dialect(
    double="DOUBLE",
    number="""CASE WHEN typeof(x) = 'VARCHAR'
        THEN coalesce(TRY_CAST(x AS DOUBLE), CASE lower(CAST(x AS TEXT))
            WHEN 'true' THEN 1 WHEN 'false' THEN 0 END)
        ELSE TRY_CAST(x AS DOUBLE) END""",
    text="CAST(x AS TEXT)",
    vector="CASE WHEN len(CAST(x AS DOUBLE[])) = {length} THEN CAST(x AS DOUBLE[]) END",
    element="x[{ordinal}]",
    clock=f"""CASE
        WHEN typeof(x) = 'TIMESTAMP WITH TIME ZONE' THEN epoch(TRY_CAST(x AS TIMESTAMPTZ))
        WHEN typeof(x) = 'INTERVAL' THEN epoch(TRY_CAST(x AS INTERVAL))
        WHEN typeof(x) = 'DATE' OR typeof(x) LIKE 'TIMESTAMP%' THEN epoch(TRY_CAST(x AS TIMESTAMP))
        ELSE epoch(TRY_CAST({_DUCKDB_WRITTEN} AS TIMESTAMP)) END""",
    instant=f"""CASE
        WHEN typeof(x) = 'TIMESTAMP WITH TIME ZONE' THEN epoch(TRY_CAST(x AS TIMESTAMPTZ))
        WHEN typeof(x) = 'VARCHAR' AND regexp_matches(trim(CAST(x AS TEXT)), '{_ZONE}')
        THEN epoch(TRY_CAST(regexp_replace({_DUCKDB_ZONED}, ' ([-+Z])', '\\1') AS TIMESTAMPTZ))
        END""",
    written="""CASE WHEN typeof(x) IN ('FLOAT', 'VARCHAR')
        THEN coalesce(TRY_CAST(CAST(x AS TEXT) AS DOUBLE), CASE lower(CAST(x AS TEXT))
            WHEN 'true' THEN 1 WHEN 'false' THEN 0 END)
        ELSE TRY_CAST(x AS DOUBLE) END""",
    like="x LIKE y ESCAPE '\\'",
    form="lists",
    can_rename=True,
)

# A time is text. What follows its minutes and seconds is its zone, in any of several spellings.
_SQLITE_TEXT = "(CASE WHEN trim(x) GLOB '??:*' THEN '1970-01-01 ' ELSE '' END || trim(x))"
_SQLITE_ZONE = f"ltrim(substr({_SQLITE_TEXT}, 17), '0123456789:.')"
_SQLITE_WRITTEN = f"substr({_SQLITE_TEXT}, 1, length({_SQLITE_TEXT}) - length({_SQLITE_ZONE}))"
_SQLITE_CLOCK = f"""CASE WHEN {_SQLITE_TEXT} GLOB '????-*'
    THEN round((julianday({_SQLITE_WRITTEN}) - 2440587.5) * 86400, 3) END"""
_SQLITE_OFFSET = f"replace(trim({_SQLITE_ZONE}), ':', '')"
_SQLITE = Dialect(
    double="REAL",
    # A cast makes 0 of a word. A comparison with a number converts only text that is a number.
    number="""CASE WHEN x = CAST(x AS REAL) OR typeof(x) = 'integer' THEN CAST(x AS REAL)
        WHEN lower(x) = 'true' THEN 1.0 WHEN lower(x) = 'false' THEN 0.0 END""",
    text="CAST(x AS TEXT)",
    vector="CASE WHEN json_array_length(nullif(x, '')) = {length} THEN x END",
    element="CAST(json_extract(x, '$[{position}]') AS REAL)",
    clock=_SQLITE_CLOCK,
    instant=f"""CASE WHEN {_SQLITE_ZONE} <> '' THEN {_SQLITE_CLOCK}
        - CASE WHEN {_SQLITE_OFFSET} GLOB '-*' THEN -60 ELSE 60 END
        * (60 * substr({_SQLITE_OFFSET}, 2, 2) + substr({_SQLITE_OFFSET}, 4, 2)) END""",
    without_nan="y",
    # The operator cuts floats to integers.
    remainder="""CASE WHEN typeof(x) = 'integer' AND typeof(y) = 'integer' THEN x % y
        ELSE x - y * trunc(CAST(x AS REAL) / y) END""",
    like="x GLOB y",  # its LIKE ignores case
    pattern={"%": "*", "_": "?", "\\*": "[*]", "\\?": "[?]", "\\[": "[[]"},
    form="subquery",
    most_columns=2000,
)

# Every branch must suit the column's type, and text is the one type that all can be cast to.
_POSTGRES_TEXT = "regexp_replace(trim(CAST(x AS TEXT)), '^([0-9]{2}:)', '1970-01-01 \\1')"
_POSTGRES = Dialect(
    double="DOUBLE PRECISION",
    number=f"""CASE
        WHEN CAST(pg_typeof(x) AS TEXT) IN ('double precision', 'bigint', 'integer')
            OR CAST(x AS TEXT) ~ '{_NUMBER}' THEN CAST(CAST(x AS TEXT) AS DOUBLE PRECISION)
        WHEN lower(CAST(x AS TEXT)) = 'true' THEN 1 WHEN lower(CAST(x AS TEXT)) = 'false' THEN 0
        END""",
    text="CAST(x AS TEXT)",
    # A long array is stored apart, and would be fetched again for each element.
    vector="""CASE WHEN cardinality(x) = {length}
        THEN array_cat(CAST(x AS DOUBLE PRECISION[]), '{{}}') END""",
    element="x[{ordinal}]",
    clock=f"""CAST(CASE
        WHEN CAST(x AS TEXT) !~ '[0-9]' THEN NULL
        WHEN CAST(pg_typeof(x) AS TEXT) = 'timestamp with time zone'
        THEN extract(EPOCH FROM CAST(CAST(x AS TEXT) AS TIMESTAMPTZ))
        WHEN CAST(pg_typeof(x) AS TEXT) = 'interval'
        THEN extract(EPOCH FROM CAST(CAST(x AS TEXT) AS INTERVAL))
        ELSE extract(EPOCH FROM CAST({_POSTGRES_TEXT} AS TIMESTAMP)) END AS DOUBLE PRECISION)""",
    instant=f"""CAST(CASE
        WHEN CAST(pg_typeof(x) AS TEXT) = 'timestamp with time zone'
            OR trim(CAST(x AS TEXT)) ~ '{_ZONE}'
        THEN extract(EPOCH FROM CAST({_POSTGRES_TEXT} AS TIMESTAMPTZ)) END AS DOUBLE PRECISION)""",
    remainder="CAST(CAST(x AS TEXT) AS DECIMAL) % nullif(CAST(y AS DECIMAL), 0)",
    bytewise='x COLLATE "C"',
    form="subquery",
    most_columns=1600,
    refuses_underflow=True,
)

_BIGQUERY = Dialect(
    double="FLOAT64",
    number="""CASE lower(CAST(x AS STRING)) WHEN 'true' THEN 1 WHEN 'false' THEN 0
        ELSE SAFE_CAST(CAST(x AS STRING) AS FLOAT64) END""",
    text="CAST(x AS STRING)",
    vector="CASE WHEN array_length(x) = {length} THEN x END",
    element="CAST(x[SAFE_OFFSET({position})] AS FLOAT64)",
    clock="""unix_micros(SAFE_CAST(regexp_replace(regexp_replace(trim(CAST(x AS STRING)),
        '^([0-9]{2}:)', '1970-01-01 \\\\1'), '(:[0-9.]+) ?(Z|UTC|[-+][0-9:]+)$', '\\\\1')
        AS TIMESTAMP)) / 1e6""",
    instant=f"""CASE WHEN regexp_contains(trim(CAST(x AS STRING)), '{_ZONE}')
        THEN unix_micros(SAFE_CAST(trim(CAST(x AS STRING)) AS TIMESTAMP)) / 1e6 END""",
    remainder="mod(CAST(x AS BIGNUMERIC), nullif(CAST(y AS BIGNUMERIC), 0))",
    most_bytes=1_024_000,
)

_SNOWFLAKE = Dialect(
    double="DOUBLE",
    number="CAST(x AS DOUBLE)",
    text="CAST(x AS VARCHAR)",
    vector="CASE WHEN array_size(CAST(x AS ARRAY)) = {length} THEN CAST(x AS ARRAY) END",
    element="CAST(x[{position}] AS DOUBLE)",
    clock="CAST(date_part(EPOCH_MICROSECOND, CAST(x AS TIMESTAMP_NTZ)) AS DOUBLE) / 1e6",
    instant=f"""CASE WHEN regexp_like(trim(CAST(x AS VARCHAR)), '.*{_ZONE}')
        THEN CAST(date_part(EPOCH_MICROSECOND, CAST(x AS TIMESTAMP_TZ)) AS DOUBLE) / 1e6 END""",
    like="x LIKE y ESCAPE '\\\\'",
)

_SPARK_TEXT = """regexp_replace(regexp_replace(trim(CAST(x AS STRING)),
    '^([0-9]{2}:)', '1970-01-01 $1'), '^(.{16}) ?([-+ZU])', '$1:00$2')"""
_SPARK = Dialect(
    double="DOUBLE",
    number="TRY_CAST(x AS DOUBLE)",
    text="CAST(x AS STRING)",
    vector="CASE WHEN size(x) = {length} THEN x END",
    element="CAST(x[{position}] AS DOUBLE)",
    clock=f"""CASE WHEN typeof(x) = 'timestamp' THEN unix_micros(TRY_CAST(x AS TIMESTAMP))
        WHEN typeof(x) = 'string' THEN timestampdiff(MICROSECOND,
            CAST('1970-01-01' AS TIMESTAMP_NTZ), TRY_CAST({_SPARK_TEXT} AS TIMESTAMP_NTZ))
        ELSE timestampdiff(MICROSECOND, CAST('1970-01-01' AS TIMESTAMP_NTZ),
            TRY_CAST(x AS TIMESTAMP_NTZ)) END / 1e6""",
    instant=f"""CASE WHEN typeof(x) = 'timestamp' THEN unix_micros(TRY_CAST(x AS TIMESTAMP))
        WHEN trim(CAST(x AS STRING)) RLIKE '{_ZONE}'
        THEN unix_micros(TRY_CAST({_SPARK_TEXT} AS TIMESTAMP)) END / 1e6""",
    written="TRY_CAST(CASE WHEN typeof(x) = 'boolean' THEN CAST(TRY_CAST(x AS DOUBLE) AS STRING) "
    "ELSE CAST(x AS STRING) END AS DOUBLE)",
)

DIALECTS = {
    "duckdb": _DUCKDB,
    "sqlite": _SQLITE,
    "postgres": _POSTGRES,
    "bigquery": _BIGQUERY,
    "snowflake": _SNOWFLAKE,
    "spark": _SPARK,
}
