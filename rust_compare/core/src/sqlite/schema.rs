//! Checks that a file is a sound database, and reads its schema.

use std::path::Path;

use rusqlite::{Connection, Row};
use serde::{Deserialize, Serialize};

use super::{broken, lossy};
use crate::error::Result;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    #[serde(default)]
    pub primary_key: Vec<String>,
    #[serde(default)]
    pub foreign_keys: Vec<ForeignKey>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub declared_type: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    pub table: String,
    /// Empty when the key refers to the table's primary key without naming it.
    pub references: Vec<String>,
}

/// The tables and views of the database, after a check of all its pages.
pub fn inspect(path: &Path) -> Result<Vec<Table>> {
    if std::fs::metadata(path).is_ok_and(|file| file.len() == 0) {
        return Err(broken(path, "the file is empty"));
    }
    let connection = super::open(path).map_err(|error| broken(path, error))?;
    if let Some(damage) = damage(&connection).map_err(|error| broken(path, error))? {
        return Err(broken(path, damage));
    }
    tables(&connection).map_err(|error| broken(path, error))
}

/// Broken pages only. Real benchmarks hold rows that break their own constraints, and every
/// query still runs on them.
fn damage(connection: &Connection) -> rusqlite::Result<Option<String>> {
    let first = connection.query_row("PRAGMA quick_check(1)", [], |row| text(row, 0));
    match first {
        Ok(first) if first.starts_with("***") => Ok(first.lines().nth(1).map(String::from)),
        // A table needs a module or a collation that we lack, which is no damage.
        Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::Unknown) => Ok(None),
        other => other.map(|_| None),
    }
}

fn tables(connection: &Connection) -> rusqlite::Result<Vec<Table>> {
    let mut names = connection.prepare(
        "SELECT name FROM sqlite_schema \
         WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY name",
    )?;
    let names = names.query_map([], |row| text(row, 0))?;
    let described = names.map(|name| {
        let name = name?;
        let mut table = Table { name, columns: vec![], primary_key: vec![], foreign_keys: vec![] };
        // A view over a dropped table has no columns to tell, and harms no other query.
        let _ = describe(connection, &mut table);
        Ok(table)
    });
    described.collect()
}

fn describe(connection: &Connection, table: &mut Table) -> rusqlite::Result<()> {
    let mut columns = connection
        .prepare_cached("SELECT name, type, pk FROM pragma_table_xinfo(?1) WHERE hidden != 1")?;
    let mut key = Vec::new();
    let mut rows = columns.query([&table.name])?;
    while let Some(row) = rows.next()? {
        let (name, position) = (text(row, 0)?, row.get::<_, i64>(2)?);
        key.extend((position > 0).then(|| (position, name.clone())));
        table.columns.push(Column { name, declared_type: text(row, 1)? });
    }
    key.sort();
    table.primary_key = key.into_iter().map(|(_, name)| name).collect();

    let mut keys = connection.prepare_cached(
        r#"SELECT seq, "table", "from", "to" FROM pragma_foreign_key_list(?1) ORDER BY id, seq"#,
    )?;
    let mut rows = keys.query([&table.name])?;
    while let Some(row) = rows.next()? {
        if row.get::<_, i64>(0)? == 0 {
            let key = ForeignKey { columns: vec![], table: text(row, 1)?, references: vec![] };
            table.foreign_keys.push(key);
        }
        if let Some(key) = table.foreign_keys.last_mut() {
            key.columns.push(text(row, 2)?);
            key.references.extend(Some(text(row, 3)?).filter(|name| !name.is_empty()));
        }
    }
    Ok(())
}

pub fn text(row: &Row<'_>, column: usize) -> rusqlite::Result<String> {
    Ok(row.get_ref(column)?.as_bytes_or_null()?.map(lossy).unwrap_or_default())
}
