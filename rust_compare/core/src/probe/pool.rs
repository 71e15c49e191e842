//! The values that a column, and those joined to it, draw from.

use fastrand::Rng;

use super::aim::{GAP, Hint, Part, Test};
use super::dates::{self, Form};
use super::domain::{Cell, Domain, as_number, as_text, spelled};

const MOST_VALUES: usize = 96;
const LONGEST_TEXT: f64 = 1000.0;
/// A smaller number that is compared with a date is taken for an age.
const OLDEST_AGE: i64 = 150;

pub struct Pool {
    pub domain: Domain,
    /// Values that are likely to pass a filter.
    pub aimed: Vec<Cell>,
    /// Values that only just fail one.
    pub near: Vec<Cell>,
    /// Values that owe nothing to the queries. There is always one.
    pub plain: Vec<Cell>,
    /// A filter wants exact values here.
    pub is_pinned: bool,
}

impl Pool {
    pub fn new<'c>(domain: Domain, samples: impl Iterator<Item = &'c Cell>) -> Self {
        let mut plain = Vec::new();
        add(&mut plain, samples.filter_map(|sample| domain.admit(sample)).take(8));
        let wanted =
            if domain.is_numeric() { usize::MAX } else { 4_usize.saturating_sub(plain.len()) };
        add(&mut plain, domain.ordinary().into_iter().take(wanted));
        let rare = [0, -1].map(Cell::Integer).into_iter().filter(|_| domain.is_numeric());
        let near = rare.filter_map(|cell| domain.admit(&cell)).collect();
        Self { domain, aimed: Vec::new(), near, plain, is_pinned: false }
    }

    /// `focus` is the chance of an aimed value.
    pub fn draw(&self, focus: f32, rng: &mut Rng) -> &Cell {
        let chance_of_near = if self.aimed.is_empty() { 0.1 } else { 0.6 };
        let from = match () {
            () if !self.aimed.is_empty() && rng.f32() < focus => &self.aimed,
            () if !self.near.is_empty() && rng.f32() < chance_of_near => &self.near,
            () => &self.plain,
        };
        &from[rng.usize(..from.len())]
    }

    pub fn aim(&mut self, hint: &Hint) {
        let at = self.at_literal(hint, &hint.literal);
        let beside: Vec<_> = match (&self.domain, hint.part) {
            (Domain::Date(_), _) => at
                .iter()
                .flat_map(|day| [-1, 1].map(|by| self.domain.step(day, by)))
                .flatten()
                .collect(),
            (_, Part::Around) => Vec::new(),
            _ => beside(&hint.literal)
                .iter()
                .flat_map(|other| self.at_literal(hint, other))
                .collect(),
        };
        self.is_pinned |= hint.test != Test::Range && !at.is_empty();
        add(&mut self.aimed, at);
        add(if hint.test == Test::Range { &mut self.aimed } else { &mut self.near }, beside);
        if hint.test == Test::Range {
            let step = |by| self.domain.admit(&Cell::Real(as_number(&hint.literal)? * by));
            let far: Vec<_> = [0.5, 2.0].into_iter().filter_map(step).collect();
            add(&mut self.near, far);
        }
    }

    /// The values whose compared part is `literal`.
    fn at_literal(&self, hint: &Hint, literal: &Cell) -> Vec<Cell> {
        let Some(text) = spelled(literal) else { return Vec::new() };
        let is_pattern = hint.test == Test::Pattern;
        // A part is set in the latest aimed values, so that two filters on parts can both pass.
        let bases = self.aimed.iter().rev().take(2).chain(&self.plain[..1]).filter_map(spelled);
        let texts: Vec<String> = match (&self.domain, hint.part) {
            (Domain::Date(form), part) => {
                bases.flat_map(|base| dates_having(form, &text, part, is_pattern, &base)).collect()
            }
            (_, Part::Around) => {
                let inner = self.aimed.first().unwrap_or(&self.plain[0]);
                let inner = spelled(inner).unwrap_or_default();
                let whole = text.replace(GAP, &inner);
                [if is_pattern { instances(&whole) } else { vec![whole] }, vec![inner]].concat()
            }
            (_, Part::Length) => {
                let length = as_number(literal).filter(|n| (0.0..=LONGEST_TEXT).contains(n));
                length.map(|length| "1".repeat(length as usize)).into_iter().collect()
            }
            (_, Part::From(from)) => bases.flat_map(|base| spliced(&base, from, &text)).collect(),
            (_, Part::Whole) if is_pattern => instances(&text),
            (_, Part::Whole) => return self.domain.admit(literal).into_iter().collect(),
        };
        texts.into_iter().filter_map(|text| self.domain.admit(&Cell::Text(text))).collect()
    }
}

fn add(values: &mut Vec<Cell>, more: impl IntoIterator<Item = Cell>) {
    for cell in more {
        if values.len() < MOST_VALUES && !values.contains(&cell) {
            values.push(cell);
        }
    }
}

/// The values on either side of a literal, and those that a looser test would take for it.
fn beside(literal: &Cell) -> Vec<Cell> {
    let whole = |by| Domain::Text.step(literal, by).filter(|_| as_text(literal).is_some());
    match (literal, as_number(literal)) {
        (Cell::Integer(n), Some(number)) => {
            let halves = [-0.5, 0.5].map(|by| Cell::Real(number + by));
            [-1, 1]
                .map(|by| Cell::Integer(n.saturating_add(by)))
                .into_iter()
                .chain(halves)
                .collect()
        }
        (Cell::Text(text), Some(_)) if text.parse::<i64>().is_ok() => {
            [-1, 1].into_iter().filter_map(whole).collect()
        }
        (_, Some(number)) => {
            let gap = if number.fract() == 0.0 { 0.5 } else { number.abs() / 64.0 };
            [number.ceil() - 1.0, number.floor() + 1.0, number - gap, number + gap]
                .map(Cell::Real)
                .into()
        }
        (Cell::Text(text), None) => {
            let shorter = text.char_indices().last().map_or("", |(last, _)| &text[..last]);
            let other_case = if *text == text.to_uppercase() {
                text.to_lowercase()
            } else {
                text.to_uppercase()
            };
            let texts = [format!("{text}1"), format!("1{text}"), shorter.into(), other_case];
            texts.into_iter().filter(|other| other != text).map(Cell::Text).collect()
        }
        _ => Vec::new(),
    }
}

/// Texts that a LIKE or GLOB pattern matches, with something and nothing at each end.
fn instances(pattern: &str) -> Vec<String> {
    let filled = pattern.replace(['_', '?'], "1");
    let pieces: Vec<_> = filled.split(['%', '*']).collect();
    let (first, rest) = (pieces[0], pieces[1..].concat());
    let one_gap = if pieces.len() > 2 { format!("{first}1{rest}") } else { pieces.concat() };
    vec![pieces.concat(), pieces.join("1"), one_gap, pattern.replace('%', "")]
}

/// `base` with `part` from the character `from`: over what was there, and as its end.
fn spliced(base: &str, from: i64, part: &str) -> [String; 2] {
    let (mut characters, length): (Vec<char>, _) = (base.chars().collect(), part.chars().count());
    let distance = from.unsigned_abs().min(LONGEST_TEXT as u64) as usize;
    let start = if from < 0 {
        characters.len().saturating_sub(distance)
    } else {
        distance.saturating_sub(1)
    };
    characters.resize(characters.len().max(start + length), '0');
    let head: String = characters[..start].iter().copied().chain(part.chars()).collect();
    [head.chars().chain(characters[start + length..].iter().copied()).collect(), head]
}

fn dates_having(form: &Form, text: &str, part: Part, is_pattern: bool, base: &str) -> Vec<String> {
    let Some(base) = dates::parse(base) else { return Vec::new() };
    let at = match part {
        Part::From(from @ 1..=19) => from as usize - 1,
        _ => 0,
    };
    let wanted = match text.parse::<i64>() {
        Ok(age @ 0..OLDEST_AGE) if at == 0 => {
            vec![((dates::this_year() - age).to_string(), 0)]
        }
        Ok(number) if at > 0 => vec![(format!("{number:02}"), at)],
        _ if is_pattern => {
            let piece = text.split('%').find(|piece| !piece.is_empty()).unwrap_or_default();
            let offsets = if text.starts_with('%') { 0..18 } else { at..at + 1 };
            offsets.map(|at| (piece.to_owned(), at)).collect()
        }
        _ => vec![(text.replace('/', "-"), at)],
    };
    let mut found = wanted.iter().map(|(text, at)| dates::having(text, *at, base));
    let first = found.find(|instants| !instants.is_empty()).unwrap_or_default();
    first.into_iter().filter_map(|instant| form.write(instant)).collect()
}
