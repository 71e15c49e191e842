//! The column names and words of a labels file: ours, the Russian ones, and a team's own.

use serde::{Deserialize, Serialize};

use crate::files::table::column_key;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allowed,
    Rejected,
    NoData,
    Unlabelled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Critical,
    Noncritical,
}

/// Each list holds (ours, theirs). A team's entries come before the built-in ones.
#[derive(Debug, Default, Deserialize)]
pub struct Vocabulary {
    columns: Vec<(String, String)>,
    verdicts: Vec<(Verdict, String)>,
    severities: Vec<(Severity, String)>,
    /// The code page of files that are not Unicode; guessed if not given.
    pub encoding: Option<String>,
}

/// Our name for each column, and its other built-in names as [`column_key`] writes them.
const COLUMNS: [(&str, &[&str]); 6] = [
    ("question_id", &["questionid"]),
    ("candidate_id", &["candidateid"]),
    ("sql", &["sql"]),
    ("verdict", &["verdict", "вердикт"]),
    ("severity", &["severity", "тяжесть"]),
    ("seen", &["seen"]),
];

const VERDICTS: [(Verdict, &str); 6] = [
    (Verdict::Allowed, "allowed"),
    (Verdict::Rejected, "rejected"),
    (Verdict::NoData, "no_data"),
    (Verdict::Allowed, "допустим"),
    (Verdict::Rejected, "недопустим"),
    (Verdict::NoData, "нет данных"),
];

const SEVERITIES: [(Severity, &str); 4] = [
    (Severity::Critical, "critical"),
    (Severity::Noncritical, "noncritical"),
    (Severity::Critical, "критично"),
    (Severity::Noncritical, "некритично"),
];

impl Vocabulary {
    /// Whether a column of this [`column_key`] can mean something to us.
    pub fn knows_column(&self, key: &str) -> bool {
        self.own_column(key).or_else(|| built_in_column(key)).is_some()
    }

    /// Our name for each of a file's columns. Where a team's name for a column is in the file,
    /// a column of our name means something else.
    pub fn name_columns(&self, columns: &[String]) -> Vec<Option<&str>> {
        let keys: Vec<_> = columns.iter().map(|column| column_key(column)).collect();
        let own: Vec<_> = keys.iter().map(|key| self.own_column(key)).collect();
        let built_in = |key| built_in_column(key).filter(|ours| !own.contains(&Some(ours)));
        keys.iter().zip(&own).map(|(key, own)| own.or_else(|| built_in(key))).collect()
    }

    fn own_column(&self, key: &str) -> Option<&str> {
        let entry = self.columns.iter().find(|(_, theirs)| column_key(theirs) == key);
        entry.filter(|_| !key.is_empty()).map(|(ours, _)| ours.as_str())
    }

    pub fn verdict(&self, word: &str) -> Option<Verdict> {
        look_up(word, &self.verdicts, &VERDICTS)
    }

    /// Whether it is our own word for `rejected` or `no_data`. A team's word, such as `no`, may
    /// well stand in other columns too.
    pub fn is_built_in_objection(word: &str) -> bool {
        look_up(word, &[], &VERDICTS).is_some_and(|verdict| verdict != Verdict::Allowed)
    }

    pub fn severity(&self, word: &str) -> Option<Severity> {
        look_up(word, &self.severities, &SEVERITIES)
    }
}

fn built_in_column(key: &str) -> Option<&'static str> {
    COLUMNS.iter().find(|(_, keys)| keys.contains(&key)).map(|(ours, _)| *ours)
}

fn look_up<T: Copy>(word: &str, own: &[(T, String)], built_in: &[(T, &str)]) -> Option<T> {
    let own = own.iter().map(|(meaning, word)| (*meaning, word.as_str()));
    let mut words = own.chain(built_in.iter().copied());
    let exact = words.clone().find(|(_, known)| *known == word);
    exact.or_else(|| words.find(|(_, known)| letters(known).eq(letters(word)))).map(|found| found.0)
}

/// A word without its case and what separates its parts. A leading `-` stays: `-1` is not `1`.
fn letters(word: &str) -> impl Iterator<Item = char> {
    let kept = |&(at, c): &(usize, char)| at == 0 || !(c.is_whitespace() || c == '_' || c == '-');
    word.char_indices().filter(kept).flat_map(|(_, c)| c.to_lowercase())
}
