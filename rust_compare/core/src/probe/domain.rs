//! The kinds of value that a column holds. SQLite would store anything anywhere, but a name in a
//! column of dates would tell queries apart that no real data does.

pub use rusqlite::types::Value as Cell;

use super::dates::{self, Form};

/// From the narrowest to the widest: columns that are joined take the narrower.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Domain {
    Boolean,
    Integer,
    Real,
    Date(Form),
    /// Text that spells a number.
    Digits,
    Text,
    Blob,
}

impl Domain {
    /// By SQLite's rules of affinity, and by the values where those leave room.
    pub fn infer(declared: &str, samples: &[Cell]) -> Self {
        let declared = declared.to_ascii_uppercase();
        let says = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        let texts: Vec<_> = samples.iter().filter_map(as_text).collect();
        let is_all = |test: fn(&Cell) -> bool| samples.iter().all(test);
        if texts.len() * 2 > samples.len() {
            return match Form::of(texts[0]) {
                Some(form) if texts.iter().all(|text| Form::of(text).is_some()) => Self::Date(form),
                _ if texts.iter().all(|text| number_in(text).is_some()) => Self::Digits,
                _ => Self::Text,
            };
        }
        if says(&["BOOL"]) && is_all(|cell| matches!(cell, Cell::Integer(0 | 1))) {
            Self::Boolean
        } else if says(&["INT"]) {
            Self::Integer
        } else if says(&["CHAR", "CLOB", "TEXT"]) {
            Self::Text
        } else if says(&["REAL", "FLOA", "DOUB", "DEC", "NUMERIC"]) {
            Self::Real
        } else if !samples.is_empty() {
            if is_all(|cell| !matches!(cell, Cell::Real(_))) { Self::Integer } else { Self::Real }
        } else if says(&["DATE", "TIMESTAMP"]) {
            Self::Date(Form::new(says(&["TIME"])))
        } else if says(&["BLOB"]) {
            Self::Blob
        } else {
            Self::Integer
        }
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::Boolean | Self::Integer | Self::Real | Self::Digits)
    }

    pub fn width(&self) -> u8 {
        match self {
            Self::Boolean => 0,
            Self::Integer => 1,
            Self::Real => 2,
            Self::Date(_) => 3,
            Self::Digits => 4,
            Self::Text => 5,
            Self::Blob => 6,
        }
    }

    /// The value as this column would hold it, if it can.
    pub fn admit(&self, cell: &Cell) -> Option<Cell> {
        let number = as_number(cell);
        let whole = match cell {
            Cell::Integer(whole) => Some(*whole),
            _ => number.filter(|n| n.fract() == 0.0 && n.abs() < 1e15).map(|n| n as i64),
        };
        match (self, cell) {
            (Self::Boolean, _) => whole.filter(|bit| matches!(bit, 0 | 1)).map(Cell::Integer),
            (Self::Integer, _) => whole.map(Cell::Integer),
            (Self::Real, _) => number.map(Cell::Real),
            (Self::Date(form), Cell::Text(text)) => form.write(dates::parse(text)?).map(Cell::Text),
            (Self::Date(_), _) => None,
            (Self::Digits, Cell::Text(_)) => number.map(|_| cell.clone()),
            (Self::Digits | Self::Text, _) => spelled(cell).map(Cell::Text),
            (Self::Blob, Cell::Blob(_)) => Some(cell.clone()),
            (Self::Blob, _) => spelled(cell).map(|text| Cell::Blob(text.into())),
        }
    }

    /// Values of its kind that owe nothing to the data.
    pub fn ordinary(&self) -> Vec<Cell> {
        let texts = |texts: &[&str]| texts.iter().map(|text| Cell::Text((*text).into())).collect();
        let cells: Vec<Cell> = match self {
            Self::Boolean | Self::Integer | Self::Digits => [1, 2, 3, 10].map(Cell::Integer).into(),
            Self::Real => [1.0, 2.0, 0.5, 10.25].map(Cell::Real).into(),
            Self::Date(_) => texts(&["2020-01-15 09:30:00", "2020-06-30", "2021-01-15 18:00:00"]),
            Self::Text | Self::Blob => texts(&["a", "b", "c", "d"]),
        };
        let zero = (*self == Self::Boolean).then_some(Cell::Integer(0));
        cells.iter().filter_map(|cell| self.admit(cell)).chain(zero).collect()
    }

    /// The value that is `steps` away: by ones, by days, or by an ending.
    pub fn step(&self, cell: &Cell, steps: i64) -> Option<Cell> {
        let stepped = match (self, cell) {
            (Self::Date(form), Cell::Text(text)) => {
                Cell::Text(form.write(dates::shifted(dates::parse(text)?, steps)?)?)
            }
            (_, Cell::Integer(number)) => Cell::Integer(number.checked_add(steps)?),
            (_, Cell::Real(number)) => Cell::Real(number + steps as f64),
            (_, Cell::Text(text)) => Cell::Text(match text.parse::<i64>() {
                Ok(number) => format!("{:01$}", number.checked_add(steps)?, text.len()),
                Err(_) => format!("{text}{}", steps.unsigned_abs()),
            }),
            (_, Cell::Blob(bytes)) => Cell::Blob([bytes, &steps.to_be_bytes()[6..]].concat()),
            (_, Cell::Null) => return None,
        };
        self.admit(&stepped)
    }
}

pub fn as_text(cell: &Cell) -> Option<&str> {
    if let Cell::Text(text) = cell { Some(text) } else { None }
}

pub fn as_number(cell: &Cell) -> Option<f64> {
    match cell {
        Cell::Integer(number) => Some(*number as f64),
        Cell::Real(number) => Some(*number).filter(|number| number.is_finite()),
        Cell::Text(text) => number_in(text),
        _ => None,
    }
}

pub fn spelled(cell: &Cell) -> Option<String> {
    match cell {
        Cell::Integer(number) => Some(number.to_string()),
        Cell::Real(number) => Some(number.to_string()),
        Cell::Text(text) => Some(text.clone()),
        _ => None,
    }
}

fn number_in(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}
