//! How two queries differ in structure. It only explains, except that the rule `strict` asks it
//! for the gold's sort key, and is undecided where it cannot tell.

mod catalog;
mod layout;
mod lower;
mod lower_expression;
mod outline;
mod scope;
pub mod tags;
mod term;

use std::collections::BTreeMap;

use serde::Serialize;
use sqlparser::ast::{Query, Statement};
use sqlparser::dialect::{
    self, BigQueryDialect, ClickHouseDialect, DuckDbDialect, GenericDialect, MySqlDialect,
    PostgreSqlDialect, SQLiteDialect, SnowflakeDialect,
};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

pub use catalog::Catalog;
pub use layout::Line;
pub(crate) use lower::last_part;
pub(crate) use lower_expression::{arguments, operands};
pub use outline::Clause;

use self::lower::Lowering;
use self::outline::Outline;
use self::tags::{DIFFERENCES, PATTERNS, Sides};
use self::term::Likeness;
use crate::error::InputError;
use crate::sql::tokens::tokens;

/// Far above real queries. They bound the parser's time, and the stack that its tree needs.
const MAX_BYTES: usize = 100_000;
const MAX_TOKENS: usize = 8000;
const MAX_BRACKETS: usize = 64;

/// Twice what the deepest SQL within those limits has been seen to need.
const MAX_STACK: usize = 64 << 20;
const STACK_PER_BYTE: usize = 4 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgresql,
    Mysql,
    Duckdb,
    Snowflake,
    Bigquery,
    Trino,
    Clickhouse,
    Generic,
}

impl Dialect {
    pub fn named(name: &str) -> Result<Self, InputError> {
        match name.to_ascii_lowercase().as_str() {
            "sqlite" => Ok(Self::Sqlite),
            "postgresql" | "postgres" => Ok(Self::Postgresql),
            "mysql" => Ok(Self::Mysql),
            "duckdb" => Ok(Self::Duckdb),
            "snowflake" => Ok(Self::Snowflake),
            "bigquery" => Ok(Self::Bigquery),
            "trino" => Ok(Self::Trino),
            "clickhouse" => Ok(Self::Clickhouse),
            "generic" => Ok(Self::Generic),
            _ => {
                let cause = "the dialect must be sqlite, postgresql, mysql, duckdb, snowflake, \
                             bigquery, trino, clickhouse or generic";
                Err(InputError::new("unknown_dialect", cause))
            }
        }
    }

    fn grammar(self) -> &'static dyn dialect::Dialect {
        match self {
            Self::Sqlite => &SQLiteDialect {},
            Self::Postgresql => &PostgreSqlDialect {},
            Self::Mysql => &MySqlDialect {},
            Self::Duckdb => &DuckDbDialect {},
            Self::Snowflake => &SnowflakeDialect {},
            Self::Bigquery => &BigQueryDialect {},
            Self::Clickhouse => &ClickHouseDialect {},
            Self::Trino | Self::Generic => &GenericDialect {},
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unparsed {
    NotAQuery,
    TooDeep,
}

/// The tags that are in neither table, with their meanings.
pub const OTHER_TAGS: [(&str, &str); 5] = [
    ("other_structure", "it differs in a way that has no tag of its own"),
    ("unparsed", "the prediction is not one query that can be parsed"),
    ("too_deep", "the prediction is too long or too deeply nested to compare"),
    ("gold_unparsed", "the gold is not one query that can be parsed"),
    ("gold_too_deep", "the gold is too long or too deeply nested to compare"),
];

#[derive(Debug, Default, Serialize)]
pub struct SqlDiff {
    /// Empty exactly when both parse, and nothing tells them apart.
    pub tags: Vec<&'static str>,
    /// The F1 of each clause that either query has.
    pub components: BTreeMap<Clause, f64>,
    /// The mean of those; `None` unless both parse.
    pub f1: Option<f64>,
    pub gold: Option<Traits>,
    pub pred: Option<Traits>,
    /// Both queries with their differing clauses marked, if that was asked for.
    pub lines: Option<[Vec<Line>; 2]>,
}

/// What one query does.
#[derive(Debug, Serialize)]
pub struct Traits {
    pub patterns: Vec<&'static str>,
    pub clauses: Vec<Clause>,
    pub tables: Vec<String>,
}

impl Traits {
    fn of(outline: &Outline) -> Self {
        Self {
            patterns: PATTERNS.iter().filter(|p| (p.holds)(outline)).map(|p| p.name).collect(),
            clauses: Clause::ALL.into_iter().filter(|clause| outline.has(*clause)).collect(),
            tables: outline.tables(),
        }
    }
}

pub fn diff_sql(
    gold_sql: &str,
    pred_sql: &str,
    dialect: Dialect,
    catalog: &Catalog,
    with_lines: bool,
) -> SqlDiff {
    let [gold, pred] = outlines([gold_sql, pred_sql], dialect, catalog, with_lines);
    let traits = |outline: &Result<Outline, _>| outline.as_ref().ok().map(Traits::of);
    let mut diff = SqlDiff { gold: traits(&gold), pred: traits(&pred), ..SqlDiff::default() };
    let mut marks = [Vec::new(), Vec::new()];
    if let (Ok(gold), Ok(pred)) = (&gold, &pred) {
        let patterns = PATTERNS.iter().filter(|p| (p.holds)(pred) && !(p.holds)(gold));
        let is_same = gold.whole.key(Likeness::Exact) == pred.whole.key(Likeness::Exact);
        diff.tags.extend(patterns.filter(|_| !is_same).map(|pattern| pattern.name));
        for clause in Clause::ALL.into_iter().filter(|&clause| gold.has(clause) || pred.has(clause))
        {
            let sides = Sides {
                gold,
                pred,
                missing: gold.beyond(pred, clause),
                extra: pred.beyond(gold, clause),
            };
            let all = gold.of(clause).count() + pred.of(clause).count();
            let shared = all - sides.missing.len() - sides.extra.len();
            diff.components.insert(clause, shared as f64 / all as f64);
            let found =
                DIFFERENCES.iter().filter(|d| !is_same && d.clause == clause && (d.holds)(&sides));
            diff.tags.extend(found.map(|difference| difference.name));
            marks[0].extend(sides.missing.iter().filter_map(|fact| fact.at));
            marks[1].extend(sides.extra.iter().filter_map(|fact| fact.at));
        }
        diff.tags.extend((!is_same && diff.tags.is_empty()).then_some("other_structure"));
        diff.f1 = Some(diff.components.values().sum::<f64>() / diff.components.len().max(1) as f64);
    }
    for (outline, [unparsed, too_deep]) in
        [(&pred, ["unparsed", "too_deep"]), (&gold, ["gold_unparsed", "gold_too_deep"])]
    {
        let failure = outline.as_ref().err();
        diff.tags
            .extend(failure.map(|why| if *why == Unparsed::TooDeep { too_deep } else { unparsed }));
    }
    diff.lines = with_lines
        .then(|| [layout::layout(gold_sql, &marks[0]), layout::layout(pred_sql, &marks[1])]);
    diff
}

/// The output columns that the outermost query is sorted by; `None` unless each key is surely one.
pub fn sort_columns(
    sql: &str,
    dialect: Dialect,
    catalog: &Catalog,
    width: usize,
) -> Option<Vec<usize>> {
    let [outline, _] = outlines([sql, ""], dialect, catalog, false);
    let outline = outline.ok().filter(|outline| outline.of(Clause::Projection).count() == width)?;
    let columns: Option<Vec<_>> = outline.sort_columns.into_iter().collect();
    columns.filter(|columns| !columns.is_empty())
}

/// The parser recurses unchecked along a chain of joins, and so do its tree's own methods along
/// one of operators. The caller's stack may be small, so long SQL gets one of its own.
fn outlines(
    texts: [&str; 2],
    dialect: Dialect,
    catalog: &Catalog,
    locates: bool,
) -> [Result<Outline, Unparsed>; 2] {
    let longest = texts[0].len().max(texts[1].len());
    let stack = longest.saturating_mul(STACK_PER_BYTE).min(MAX_STACK);
    stacker::maybe_grow(stack, stack, || parse_and_lower(texts, dialect, catalog, locates))
}

fn parse_and_lower(
    texts: [&str; 2],
    dialect: Dialect,
    catalog: &Catalog,
    locates: bool,
) -> [Result<Outline, Unparsed>; 2] {
    let queries = texts.map(|sql| parse(sql, dialect));
    let lower = |catalog: &Catalog, strings: &[String]| {
        let mut learnt = Vec::new();
        let outlines = queries.each_ref().map(|query| {
            let mut lowering = Lowering::new(dialect, catalog, strings, locates);
            let outline = lowering.outline(query.as_ref().map_err(|why| *why)?);
            learnt.append(&mut lowering.learnt);
            outline
        });
        (outlines, learnt)
    };
    if catalog.is_complete {
        return lower(catalog, &[]).0;
    }
    // With no schema, what either query shows of it resolves the names of both.
    let quoted =
        texts.iter().flat_map(|sql| tokens(sql)).filter(|token| token.text.starts_with('\''));
    let strings: Vec<_> =
        quoted.map(|token| token.text.trim_matches('\'').to_lowercase()).collect();
    let mut pieced = Catalog::default();
    lower(catalog, &strings).1.iter().for_each(|(table, column)| pieced.learn(table, column));
    lower(&pieced, &strings).0
}

/// Refuses SQL whose tree would be too large to walk. The parser's own tokens are counted, since
/// a dialect may see many where ours is one quoted name.
pub(crate) fn statements(sql: &str, dialect: Dialect) -> Result<Vec<Statement>, Unparsed> {
    if sql.len() > MAX_BYTES {
        return Err(Unparsed::TooDeep);
    }
    let all = Tokenizer::new(dialect.grammar(), sql).tokenize_with_location();
    let all = all.map_err(|_| Unparsed::NotAQuery)?;
    let words = all.iter().map(|at| &at.token).filter(|t| !matches!(t, Token::Whitespace(_)));
    let mut depth = 0_usize;
    for (count, token) in words.enumerate() {
        match token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
        if count == MAX_TOKENS || depth > MAX_BRACKETS {
            return Err(Unparsed::TooDeep);
        }
    }
    let parser = Parser::new(dialect.grammar()).with_recursion_limit(2 * MAX_BRACKETS);
    parser.with_tokens_with_locations(all).parse_statements().map_err(|error| match error {
        ParserError::RecursionLimitExceeded => Unparsed::TooDeep,
        _ => Unparsed::NotAQuery,
    })
}

fn parse(sql: &str, dialect: Dialect) -> Result<Box<Query>, Unparsed> {
    match <[Statement; 1]>::try_from(statements(sql, dialect)?) {
        Ok([Statement::Query(query)]) => Ok(query),
        _ => Err(Unparsed::NotAQuery),
    }
}
