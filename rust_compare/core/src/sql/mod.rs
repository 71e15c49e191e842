//! What can be learnt from SQL text without running it.

mod extract;
mod facts;
mod first_rules;
pub mod guard;
pub mod rewording;
pub mod tokens;
mod warehouse;

pub use extract::{Choice, EXTRACTOR_VERSION, Extracted, NoAnswer, extract, is_fenced};
pub use facts::{fingerprint, is_blank, is_ordered, reads_table, slowness};

use crate::rules_version::RulesVersion;

/// Whether the text, or the SQL that is wrapped in it, would change a database or a file.
///
/// An engine refuses writes by itself. This also catches those that ran elsewhere, and those that
/// failed earlier for another reason: a missing table, a second statement, another dialect.
pub fn attempts_write(text: &str) -> bool {
    guard::writes(text)
        || extract(text, Choice::Last)
            .is_ok_and(|found| found.sql != text && guard::writes(&found.sql))
}

/// As [`attempts_write`], by the definition that the given rules had.
pub fn attempts_write_under(rules: RulesVersion, text: &str) -> bool {
    if rules == RulesVersion::FIRST {
        first_rules::attempts_write(text)
    } else {
        attempts_write(text)
    }
}

/// Whether it is one harmless query, as a warehouse of this dialect reads it. A warehouse's own
/// comments and strings, such as `// copy into x`, can look like a write to any other reader.
pub fn is_warehouse_query(text: &str, dialect: &str) -> bool {
    let syntax = tokens::Syntax::of(dialect);
    syntax.is_warehouse()
        && guard::check(text, syntax) == (guard::Form::Select, guard::Effect::None)
}
