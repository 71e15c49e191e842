//! What can be learnt from SQL text without running it.

mod facts;
mod fence;
pub mod tokens;

pub use facts::{attempts_write, fingerprint, is_blank, is_ordered, reads_table, slowness};
pub use fence::{extract, is_fenced};
