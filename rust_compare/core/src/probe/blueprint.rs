//! What a variant must honour: a database's schema, and the facts that its user has declared.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde::Deserialize;

use super::domain::{Cell, Domain};
use crate::error::Result;
use crate::sqlite::{self, quoted};

/// The rows of a table that are read to learn what its columns hold.
const SAMPLED_ROWS: usize = 200;
const SAMPLES: usize = 12;
const LONGEST_SAMPLE: usize = 200;

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Fact {
    Unique { table: String, columns: Vec<String> },
    NotNull { table: String, columns: Vec<String> },
    NotEmpty { table: String },
    ForeignKey { table: String, columns: Vec<String>, parent: String, references: Vec<String> },
}

#[derive(Default)]
pub struct Blueprint {
    pub tables: Vec<Table>,
    /// Each view's name and definition.
    pub views: Vec<(String, String)>,
    pub virtual_tables: Vec<String>,
}

pub struct Table {
    pub name: String,
    /// CREATE TABLE, and then its unique indexes.
    pub definitions: Vec<String>,
    pub columns: Vec<Column>,
    pub unique_keys: Vec<Vec<usize>>,
    pub foreign_keys: Vec<ForeignKey>,
    pub not_empty: bool,
}

pub struct Column {
    pub name: String,
    pub declared_type: String,
    pub collation: String,
    pub not_null: bool,
    pub has_default: bool,
    pub is_generated: bool,
    pub domain: Domain,
    pub samples: Vec<Cell>,
}

pub struct ForeignKey {
    pub columns: Vec<usize>,
    pub parent: usize,
    pub references: Vec<usize>,
}

impl Blueprint {
    /// `described` is the schema that the snapshot holds. If `is_private`, no value is taken.
    pub fn read(
        path: &Path,
        described: &[sqlite::Table],
        facts: &[Fact],
        is_private: bool,
    ) -> Result<Self> {
        let mut this = Self::default();
        sqlite::open(path)
            .and_then(|connection| this.read_tables(&connection, is_private))
            .map_err(|error| sqlite::broken(path, error))?;
        for table in described {
            let (name, key) = (&table.name, &table.primary_key);
            // SQLite lets a primary key be NULL, which nobody who declares one means.
            this.declare_not_null(name, key);
            this.declare_unique(name, key);
            for key in &table.foreign_keys {
                let parent = described.iter().find(|t| t.name.eq_ignore_ascii_case(&key.table));
                let implied = parent.filter(|_| key.references.is_empty()).map(|t| &t.primary_key);
                this.declare_link(
                    name,
                    &key.columns,
                    &key.table,
                    implied.unwrap_or(&key.references),
                );
            }
        }
        facts.iter().enumerate().for_each(|(number, fact)| this.declare(number, fact));
        Ok(this)
    }

    pub fn find(&self, table: &str) -> Option<usize> {
        self.tables.iter().position(|own| own.name.eq_ignore_ascii_case(table))
    }

    /// `None` if there are no names or one is unknown, as in some keys of real schemas.
    fn locate(&self, table: &str, columns: &[String]) -> Option<(usize, Vec<usize>)> {
        let at = self.find(table).filter(|_| !columns.is_empty())?;
        Some((at, columns.iter().map(|name| self.tables[at].find(name)).collect::<Option<_>>()?))
    }

    fn declare(&mut self, number: usize, fact: &Fact) {
        match fact {
            Fact::NotNull { table, columns } => self.declare_not_null(table, columns),
            Fact::NotEmpty { table } => {
                self.find(table).into_iter().for_each(|at| self.tables[at].not_empty = true);
            }
            Fact::ForeignKey { table, columns, parent, references } => {
                self.declare_link(table, columns, parent, references);
            }
            Fact::Unique { table, columns } => {
                self.declare_unique(table, columns);
                let names = columns.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
                let on = quoted(table);
                let index = format!("CREATE UNIQUE INDEX declared_fact_{number} ON {on} ({names})");
                if let Some(at) = self.find(table) {
                    self.tables[at].definitions.push(index);
                }
            }
        }
    }

    fn declare_not_null(&mut self, table: &str, columns: &[String]) {
        if let Some((at, columns)) = self.locate(table, columns) {
            columns.iter().for_each(|&column| self.tables[at].columns[column].not_null = true);
        }
    }

    fn declare_unique(&mut self, table: &str, columns: &[String]) {
        if let Some((at, key)) = self.locate(table, columns)
            && !self.tables[at].unique_keys.contains(&key)
        {
            self.tables[at].unique_keys.push(key);
        }
    }

    fn declare_link(&mut self, table: &str, columns: &[String], parent: &str, to: &[String]) {
        if let Some((at, columns)) = self.locate(table, columns)
            && let Some((parent, references)) = self.locate(parent, to)
            && columns.len() == references.len()
        {
            self.tables[at].foreign_keys.push(ForeignKey { columns, parent, references });
        }
    }

    fn read_tables(&mut self, connection: &Connection, is_private: bool) -> rusqlite::Result<()> {
        let mut objects = connection.prepare(
            "SELECT type, name, sql, rootpage FROM sqlite_schema WHERE type IN ('table', 'view')",
        )?;
        let mut rows = objects.query([])?;
        while let Some(row) = rows.next()? {
            let (name, definition) = (sqlite::text(row, 1)?, sqlite::text(row, 2)?);
            if sqlite::text(row, 0)? == "view" {
                self.views.push((name, definition));
            } else if row.get::<_, i64>(3)? == 0 {
                self.virtual_tables.push(name);
            } else if let Ok(table) = Table::read(connection, &name, definition, is_private) {
                // One that cannot be read needs a collation or a function that we lack.
                self.tables.push(table);
            }
        }
        Ok(())
    }
}

impl Table {
    pub fn find(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|own| own.name.eq_ignore_ascii_case(column))
    }

    fn read(
        connection: &Connection,
        name: &str,
        definition: String,
        is_private: bool,
    ) -> rusqlite::Result<Self> {
        let mut samples = samples(connection, name)?.into_iter();
        let mut info = connection.prepare_cached(
            r#"SELECT name, type, "notnull", upper(coalesce(dflt_value, 'NULL')) != 'NULL', hidden
               FROM pragma_table_xinfo(?1)"#,
        )?;
        let columns = info.query_map([name], |row| {
            let (own, declared_type) = (sqlite::text(row, 0)?, sqlite::text(row, 1)?);
            let samples = samples.next().unwrap_or_default();
            let collation = connection.column_metadata(None, name, &own)?.1;
            Ok(Column {
                name: own,
                collation: collation.map_or("BINARY".into(), |name| name.to_string_lossy().into()),
                not_null: row.get(2)?,
                has_default: row.get(3)?,
                is_generated: row.get(4)?,
                domain: Domain::infer(&declared_type, &samples),
                samples: if is_private { Vec::new() } else { samples },
                declared_type,
            })
        })?;
        let mut table = Self {
            name: name.into(),
            definitions: vec![definition],
            columns: columns.collect::<Result<_, _>>()?,
            unique_keys: Vec::new(),
            foreign_keys: Vec::new(),
            not_empty: false,
        };
        table.read_unique_indexes(connection)?;
        Ok(table)
    }

    fn read_unique_indexes(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let mut indexes = connection.prepare_cached(
            r#"SELECT list.name, sql FROM pragma_index_list(?1) AS list
               LEFT JOIN sqlite_schema USING (name) WHERE "unique""#,
        )?;
        let mut parts = connection.prepare_cached("SELECT cid FROM pragma_index_info(?1)")?;
        let mut rows = indexes.query([&self.name])?;
        while let Some(row) = rows.next()? {
            self.definitions.extend(Some(sqlite::text(row, 1)?).filter(|sql| !sql.is_empty()));
            let key = parts.query_map([sqlite::text(row, 0)?], |part| part.get::<_, i64>(0))?;
            // An index on an expression names no column. The engine still enforces it.
            let key: Option<Vec<usize>> = key.map(|at| at.ok()?.try_into().ok()).collect();
            self.unique_keys.extend(key);
        }
        Ok(())
    }
}

/// A few distinct values of each column.
fn samples(connection: &Connection, table: &str) -> rusqlite::Result<Vec<Vec<Cell>>> {
    let sql = format!("SELECT * FROM {} LIMIT {SAMPLED_ROWS}", quoted(table));
    let mut statement = connection.prepare(&sql)?;
    let mut columns = vec![Vec::new(); statement.column_count()];
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        for (at, found) in columns.iter_mut().enumerate().filter(|(_, all)| all.len() < SAMPLES) {
            let cell = match row.get_ref(at)? {
                ValueRef::Integer(number) => Some(Cell::Integer(number)),
                ValueRef::Real(number) => number.is_finite().then_some(Cell::Real(number)),
                ValueRef::Text(bytes) if bytes.len() <= LONGEST_SAMPLE => (str::from_utf8(bytes)
                    .ok())
                .filter(|text| !text.contains(char::is_control))
                .map(|text| Cell::Text(text.into())),
                _ => None,
            };
            let new = cell.filter(|cell| !found.contains(cell));
            found.extend(new);
        }
    }
    Ok(columns)
}
