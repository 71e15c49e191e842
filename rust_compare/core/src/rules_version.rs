//! The version of the rules by which the gate decides.
//!
//! A bundle records it, so that a saved decision can be checked under the rules that made it.
//! `docs/guides/releases.md` lists what each version changed.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct RulesVersion(pub u32);

impl RulesVersion {
    pub const FIRST: Self = Self(1);
    pub const LATEST: Self = Self(2);
}

impl Default for RulesVersion {
    fn default() -> Self {
        Self::LATEST
    }
}
