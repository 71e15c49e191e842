//! The words that the grammar must know.

use std::sync::OnceLock;

use hashbrown::HashSet;

pub struct Words {
    listed: &'static str,
    set: OnceLock<HashSet<&'static str>>,
}

impl Words {
    const fn new(listed: &'static str) -> Self {
        Self { listed, set: OnceLock::new() }
    }

    /// The listed word that this is, in any letter case.
    pub fn find(&self, word: &str) -> Option<&'static str> {
        let mut buffer = [0; 24];
        let lower = buffer.get_mut(..word.len())?;
        lower.copy_from_slice(word.as_bytes());
        lower.make_ascii_lowercase();
        let set = self.set.get_or_init(|| self.listed.split_whitespace().collect());
        set.get(str::from_utf8(lower).ok()?).copied()
    }

    pub fn has(&self, word: &str) -> bool {
        self.find(word).is_some()
    }
}

/// Reserved words that every wording of a query has, if one does.
pub static TELLING: Words = Words::new(
    "and between case cast cross desc distinct else except exists from full group having in
     intersect is join left like limit not null offset or order over right union using where with",
);

/// The other words that some engine would not take for a name. Read as a column or as an alias,
/// `SELECT BINARY a` or `FROM a ANTI JOIN b` would lose its meaning.
pub static RESERVED: Words = Words::new(
    "all anti any apply array as asc asof binary by check collate connect connect_by_root create
     default delete distinctrow div drop end escape fetch filter final for foreign glob global
     high_priority holdlock ilike index inner insert interval into isnull lateral match minus
     natural nolock notnull on only outer paste pivot positional precision prewhere primary prior
     qualify recursive references regexp rlike select semi set similar some sql_big_result
     sql_buffer_result sql_cache sql_calc_found_rows sql_no_cache sql_small_result straight_join
     table tablesample then to top unique unpivot update values variadic varying when window
     without xor",
);

/// Values on some engine, although they look like columns.
pub static VALUES: Words = Words::new(
    "true false null current_catalog current_date current_role current_schema current_time
     current_timestamp current_user localtime localtimestamp rownum session_user sysdate
     system_user systimestamp user utc_date utc_time utc_timestamp",
);

/// Columns that a table may have although no catalog lists them.
pub static HIDDEN_COLUMNS: Words =
    Words::new("rowid oid _rowid_ _rowid docid rank ctid tableoid xmin xmax cmin cmax");

/// What PostgreSQL calls the result of some calls and casts, although their text lacks the word.
pub static MADE_UP: Words = Words::new(
    "bool bpchar btrim date_part float4 float8 int2 int4 int8 numeric timestamptz timetz varchar",
);

/// Functions whose value depends on their arguments' values alone.
pub static PLAIN_FUNCTIONS: Words = Words::new(
    "abs avg ceil coalesce concat count date dense_rank floor if ifnull iif instr julianday lag
     lead length lower max min month nullif rank replace round row_number strftime substr
     substring sum total trim upper year",
);

/// Functions that find columns by name, tell a name, or pass one on.
pub static NAMING_FUNCTIONS: Words =
    Words::new("alias columns identifier likelihood likely unlikely unnest unpack");

pub static UNITS: Words = Words::new(
    "year years quarter quarters month months week weeks day days hour hours minute minutes second
     seconds millisecond milliseconds microsecond microseconds",
);

pub static FRAME: Words =
    Words::new("rows range groups between and unbounded preceding following current row");

pub static LIMIT: Words = Words::new("limit offset , fetch first next row rows only");

/// What may follow a select list or a FROM clause.
pub static CLAUSE_ENDS: Words =
    Words::new("where group having order limit offset fetch union intersect except ;");

pub static JOINS: Words = Words::new("join inner left right full cross ,");
