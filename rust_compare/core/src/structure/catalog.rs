//! The tables and columns by which names are resolved, all found by their lower case.

use hashbrown::HashMap;

use crate::sqlite::Table;

#[derive(Debug, Default, Clone)]
pub struct Catalog {
    columns: HashMap<String, Vec<String>>,
    /// As the database spells them.
    tables: HashMap<String, Table>,
    /// From `table.column` to the one that its foreign key refers to.
    referents: HashMap<String, String>,
    /// It lists every column of its tables, and was not merely pieced together from queries.
    pub is_complete: bool,
}

impl Catalog {
    pub fn new(tables: &[Table]) -> Self {
        let mut catalog = Self { is_complete: !tables.is_empty(), ..Self::default() };
        let path = |table: &str, column: &str| format!("{table}.{column}").to_lowercase();
        for table in tables {
            let columns = table.columns.iter().map(|column| column.name.to_lowercase());
            catalog.columns.insert(table.name.to_lowercase(), columns.collect());
            catalog.tables.insert(table.name.to_lowercase(), table.clone());
            for key in &table.foreign_keys {
                let target =
                    tables.iter().find(|other| other.name.eq_ignore_ascii_case(&key.table));
                let implied = target.filter(|_| key.references.is_empty());
                let references = implied.map_or(&key.references, |target| &target.primary_key);
                // A key into its own table leads to another row, such as an employee's manager.
                if !key.table.eq_ignore_ascii_case(&table.name) {
                    let pairs = key.columns.iter().zip(references);
                    let paths =
                        pairs.map(|(from, to)| (path(&table.name, from), path(&key.table, to)));
                    catalog.referents.extend(paths);
                }
            }
        }
        catalog
    }

    pub fn columns(&self, table: &str) -> Option<&[String]> {
        self.columns.get(table).map(Vec::as_slice)
    }

    /// A table of this name in some letter case.
    pub fn table(&self, name: &str) -> Option<&Table> {
        self.tables.get(&name.to_lowercase())
    }

    /// Records that a query shows `table` to have `column`.
    pub fn learn(&mut self, table: &str, column: &str) {
        let columns = self.columns.entry_ref(table).or_default();
        if !columns.iter().any(|known| known == column) {
            columns.push(column.to_owned());
        }
    }

    pub fn referent<'c>(&'c self, column: &'c str) -> &'c str {
        // Keys may refer to each other in a circle.
        const HOPS: usize = 4;
        let chain =
            std::iter::successors(Some(column), |at| self.referents.get(*at).map(String::as_str));
        chain.take(HOPS).last().unwrap_or(column)
    }
}
