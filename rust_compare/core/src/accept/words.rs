//! The words of `accept`, and how they are read and added up.

use serde::{Deserialize, Serialize};

use crate::error::{InputError, Result};

const MAX_DECIMALS: u8 = 30;

/// A word that takes no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Word {
    ExtraColumns,
    ColumnOrder,
    RowOrder,
    Duplicates,
    SameValue,
    Ties,
    Empty,
}

const WORDS: [(&str, Word); 7] = [
    ("extra_columns", Word::ExtraColumns),
    ("column_order", Word::ColumnOrder),
    ("row_order", Word::RowOrder),
    ("duplicates", Word::Duplicates),
    ("same_value", Word::SameValue),
    ("ties", Word::Ties),
    ("empty", Word::Empty),
];

/// The ways in which a result may differ from the gold's.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Accept {
    words: u8,
    pub decimals: Option<u8>,
    /// 0 if it is not given.
    pub relative: f64,
}

impl Accept {
    pub const NOTHING: Self = Self { words: 0, decimals: None, relative: 0.0 };

    pub const fn decimals(places: u8) -> Self {
        Self { decimals: Some(places), ..Self::NOTHING }
    }

    pub const fn relative(share: f64) -> Self {
        Self { relative: share, ..Self::NOTHING }
    }

    /// All the words in `texts`, each of which may hold several.
    pub fn parse(texts: &[impl AsRef<str>]) -> Result<Self> {
        let mut words = texts.iter().flat_map(|text| Self::each_in(text.as_ref()));
        words.try_fold(Self::NOTHING, |all, word| Ok(all.plus(word?)))
    }

    /// Each word of a text that has `;` or `,` between them.
    pub fn each_in(text: &str) -> impl Iterator<Item = Result<Self>> {
        text.split([';', ',', '\n']).map(str::trim).filter(|word| !word.is_empty()).map(one_word)
    }

    pub fn is_nothing(self) -> bool {
        self == Self::NOTHING
    }

    pub fn has(self, word: Word) -> bool {
        self.words & Self::from(word).words != 0
    }

    pub fn has_tolerance(self) -> bool {
        self.decimals.is_some() || self.relative > 0.0
    }

    /// What either accepts.
    pub fn plus(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self {
            words: self.words | other.words,
            decimals: self.decimals.into_iter().chain(other.decimals).min(),
            relative: self.relative.max(other.relative),
        }
    }

    pub fn without(self, word: Word) -> Self {
        Self { words: self.words & !Self::from(word).words, ..self }
    }
}

impl From<Word> for Accept {
    fn from(word: Word) -> Self {
        Self { words: 1 << word as u8, ..Self::NOTHING }
    }
}

impl TryFrom<Vec<String>> for Accept {
    type Error = InputError;

    fn try_from(words: Vec<String>) -> Result<Self> {
        Self::parse(&words)
    }
}

impl From<Accept> for Vec<String> {
    fn from(accept: Accept) -> Self {
        let plain = WORDS.iter().filter(|(_, word)| accept.has(*word));
        (plain.map(|(name, _)| (*name).to_owned()))
            .chain(accept.decimals.map(|places| format!("decimals={places}")))
            .chain((accept.relative > 0.0).then(|| format!("relative={}", accept.relative)))
            .collect()
    }
}

fn one_word(written: &str) -> Result<Accept> {
    let (name, value) = written.split_once('=').map_or((written, None), |(a, b)| (a, Some(b)));
    let name = name.trim().to_ascii_lowercase().replace('-', "_");
    let (value, word) = (value.map(str::trim), WORDS.iter().find(|(own, _)| *own == name));
    let read = match (&*name, word) {
        (_, Some((_, word))) if value.is_none() => Ok(Accept::from(*word)),
        (_, Some(_)) => Err(format!("write {name}, with no value")),
        ("decimals", _) => (value.and_then(|places| places.parse().ok()))
            .filter(|places| *places <= MAX_DECIMALS)
            .map(Accept::decimals)
            .ok_or_else(|| format!("give 0 to {MAX_DECIMALS} places, as in decimals=2")),
        ("relative", _) => (value.and_then(|share| share.parse().ok()))
            .filter(|share| 0.0 < *share && *share < 1.0)
            .map(Accept::relative)
            .ok_or_else(|| "give a share above 0 and below 1, as in relative=0.001".into()),
        _ => Err(format!("did you mean {}?", nearest(&start_of(&name)))),
    };
    read.map_err(|advice| {
        let cause = format!("{:?} is not a word of accept; {advice}", start_of(written));
        InputError::new("invalid_accept", cause).with("field", "accept")
    })
}

fn start_of(text: &str) -> String {
    text.chars().take(40).collect()
}

fn nearest(name: &str) -> &'static str {
    let known = WORDS.iter().map(|(own, _)| *own).chain(["decimals=N", "relative=X"]);
    let likeness = |own: &str| strsim::jaro_winkler(own, name);
    known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}
