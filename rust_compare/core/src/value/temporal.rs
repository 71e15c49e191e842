//! Dates, times and durations, with the equality of Python's `datetime`.

use std::fmt;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// A value with an offset equals the same instant in any zone, and never a value without one.
#[derive(Debug, Clone, Copy)]
pub enum Temporal {
    Date(NaiveDate),
    Time(NaiveTime, Option<FixedOffset>),
    /// The local time, and its offset from UTC.
    Timestamp(NaiveDateTime, Option<FixedOffset>),
    Interval(TimeDelta),
}

impl Temporal {
    /// The name under which [`Self::parse`] reads this value's text back.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Date(_) => "date",
            Self::Time(..) => "time",
            Self::Timestamp(..) => "timestamp",
            Self::Interval(_) => "interval",
        }
    }

    /// Reads ISO 8601, or decimal seconds for an interval.
    pub fn parse(kind: &str, text: &str) -> Option<Self> {
        match kind {
            "date" => text.parse().ok().map(Self::Date),
            "time" => {
                let (time, offset) = split_offset(text)?;
                Some(Self::Time(time.parse().ok()?, offset))
            }
            "timestamp" => {
                let (date, time) = text.split_once(['T', ' '])?;
                let (time, offset) = split_offset(time)?;
                let local = NaiveDateTime::new(date.parse().ok()?, time.parse().ok()?);
                Some(Self::Timestamp(local, offset))
            }
            "interval" => Self::interval(parse_seconds(text)?),
            _ => None,
        }
    }

    pub fn interval(nanos: i128) -> Option<Self> {
        let (seconds, nanos) = split_nanos(nanos)?;
        TimeDelta::new(seconds, nanos).map(Self::Interval)
    }

    /// The instant `nanos` after the Unix epoch.
    pub fn timestamp(nanos: i128, zoned: bool) -> Option<Self> {
        let (seconds, nanos) = split_nanos(nanos)?;
        let utc = DateTime::from_timestamp(seconds, nanos)?.naive_utc();
        Some(Self::Timestamp(utc, FixedOffset::east_opt(0).filter(|_| zoned)))
    }

    pub fn date(nanos: i128) -> Option<Self> {
        let (seconds, _) = split_nanos(nanos)?;
        Some(Self::Date(DateTime::from_timestamp(seconds, 0)?.date_naive()))
    }

    /// The time `nanos` after midnight.
    pub fn time(nanos: i128) -> Option<Self> {
        let (seconds, nanos) = split_nanos(nanos)?;
        let time = NaiveTime::from_num_seconds_from_midnight_opt(seconds.try_into().ok()?, nanos)?;
        Some(Self::Time(time, None))
    }

    /// Nanoseconds since the epoch, since midnight, or of the duration; in UTC given an offset.
    pub fn nanos(&self) -> i128 {
        let (seconds, nanos, offset) = match *self {
            Self::Date(date) => (date.and_time(NaiveTime::MIN).and_utc().timestamp(), 0, None),
            Self::Time(time, offset) => {
                (time.num_seconds_from_midnight().into(), time.nanosecond().into(), offset)
            }
            Self::Timestamp(local, offset) => {
                (local.and_utc().timestamp(), local.nanosecond().into(), offset)
            }
            Self::Interval(span) => (span.num_seconds(), i128::from(span.subsec_nanos()), None),
        };
        let ahead = offset.map_or(0, |offset| offset.local_minus_utc());
        (i128::from(seconds) - i128::from(ahead)) * NANOS_PER_SECOND + nanos
    }
}

impl fmt::Display for Temporal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let zone = |offset: &Option<FixedOffset>| offset.map(|o| o.to_string()).unwrap_or_default();
        match self {
            Self::Date(date) => write!(f, "{date}"),
            Self::Time(time, offset) => write!(f, "{time}{}", zone(offset)),
            Self::Timestamp(local, offset) => {
                write!(f, "{}T{}{}", local.date(), local.time(), zone(offset))
            }
            Self::Interval(_) => {
                let sign = if self.nanos() < 0 { "-" } else { "" };
                let nanos = self.nanos().abs();
                let text = format!("{}.{:09}", nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND);
                write!(f, "{sign}{}", text.trim_end_matches('0').trim_end_matches('.'))
            }
        }
    }
}

fn split_nanos(nanos: i128) -> Option<(i64, u32)> {
    let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
    Some((seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32))
}

/// Splits `12:00:00+05:30` into the time and its offset, which may have seconds.
fn split_offset(text: &str) -> Option<(&str, Option<FixedOffset>)> {
    let Some(at) = text.find(['+', '-', 'Z']) else { return Some((text, None)) };
    let (time, zone) = text.split_at(at);
    let mut seconds = 0;
    if zone != "Z" {
        let mut units = [3600, 60, 1].into_iter();
        for part in zone[1..].split(':') {
            seconds += i32::from(part.parse::<u8>().ok()?) * units.next()?;
        }
    }
    let sign = if zone.starts_with('-') { -1 } else { 1 };
    Some((time, Some(FixedOffset::east_opt(sign * seconds)?)))
}

fn parse_seconds(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if whole.is_empty() || fraction.len() > 9 {
        return None;
    }
    format!("{whole}{fraction:0<9}").parse().ok()
}
