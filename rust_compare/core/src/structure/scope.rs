//! What a name means at one place in a query.

use super::catalog::Catalog;
use super::term::Term;

/// A query's output: each column's name, if it has one, and its expression.
pub type Outputs = Vec<(Option<String>, Term)>;

pub struct Source {
    /// What the query calls it.
    pub alias: String,
    pub origin: Origin,
}

pub enum Origin {
    /// `label` is the table's name, with `#2` on its second use in one FROM.
    Table { name: String, label: String },
    /// A subquery or a WITH query, whose columns stand for their expressions.
    Derived(Outputs),
}

#[derive(Default)]
pub struct Scope {
    pub sources: Vec<Source>,
    /// The aliases of the SELECT list, once that has been read.
    pub aliases: Outputs,
}

impl Source {
    /// The column, if this source is known to have it.
    pub fn known(&self, column: &str, catalog: &Catalog) -> Option<Term> {
        match &self.origin {
            Origin::Table { name, .. } => {
                let has = catalog.columns(name)?.iter().any(|known| known == column);
                has.then(|| self.assumed(column, catalog))
            }
            Origin::Derived(outputs) => named(outputs, column),
        }
    }

    /// The column, taking on trust that this source has it.
    pub fn assumed(&self, column: &str, catalog: &Catalog) -> Term {
        match &self.origin {
            Origin::Table { name, label } if name == label => {
                let path = format!("{name}.{column}");
                Term::column(path.clone(), catalog.referent(&path))
            }
            Origin::Table { name, label } => Term::column(
                format!("{label}.{column}"),
                catalog.referent(&format!("{name}.{column}")),
            ),
            Origin::Derived(outputs) => {
                named(outputs, column).unwrap_or_else(|| unresolved(column))
            }
        }
    }

    /// What `*` stands for.
    pub fn all(&self, catalog: &Catalog) -> Outputs {
        match &self.origin {
            Origin::Derived(outputs) => outputs.clone(),
            Origin::Table { name, .. } => {
                match catalog.columns(name).filter(|_| catalog.is_complete) {
                    Some(columns) => columns
                        .iter()
                        .map(|column| (Some(column.clone()), self.assumed(column, catalog)))
                        .collect(),
                    None => vec![(None, self.assumed("*", catalog))],
                }
            }
        }
    }

    pub fn table(&self) -> Option<&str> {
        if let Origin::Table { name, .. } = &self.origin { Some(name) } else { None }
    }
}

pub fn named(outputs: &Outputs, name: &str) -> Option<Term> {
    outputs.iter().find(|(own, _)| own.as_deref() == Some(name)).map(|(_, term)| term.clone())
}

pub fn unresolved(column: &str) -> Term {
    Term::column(column.to_owned(), column)
}
