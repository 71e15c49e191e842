//! Encodes the usual dates, timestamps and decimals straight from Arrow's buffers.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_schema::{DataType, TimeUnit};

use super::types::{DAY, nanos_in};
use crate::value::{encode_date, encode_instant, encode_scaled};

/// Some 200,000 years. Further out, a producer may mean infinity, and a calendar may end.
const FARTHEST_NANOS: u128 = 73_000_000 * DAY.unsigned_abs();

pub enum Shortcut<'a> {
    Date(&'a [i32]),
    Timestamp { counts: &'a [i64], nanos: i128, is_zoned: bool },
    Decimal { digits: &'a [i128], scale: i8 },
}

impl<'a> Shortcut<'a> {
    pub fn of(array: &'a ArrayRef) -> Option<Self> {
        Some(match array.data_type() {
            DataType::Date32 => Self::Date(array.as_primitive::<Date32Type>().values()),
            DataType::Timestamp(unit, zone) => {
                let counts: &[i64] = match unit {
                    TimeUnit::Second => array.as_primitive::<TimestampSecondType>().values(),
                    TimeUnit::Millisecond => {
                        array.as_primitive::<TimestampMillisecondType>().values()
                    }
                    TimeUnit::Microsecond => {
                        array.as_primitive::<TimestampMicrosecondType>().values()
                    }
                    TimeUnit::Nanosecond => {
                        array.as_primitive::<TimestampNanosecondType>().values()
                    }
                };
                Self::Timestamp { counts, nanos: nanos_in(*unit), is_zoned: zone.is_some() }
            }
            DataType::Decimal128(_, scale) => {
                let digits = array.as_primitive::<Decimal128Type>().values();
                Self::Decimal { digits, scale: *scale }
            }
            _ => return None,
        })
    }

    /// Appends the cell's canonical bytes, or returns false and leaves the cell to its reader.
    #[inline(always)]
    pub fn encode(&self, row: usize, out: &mut Vec<u8>) -> bool {
        match self {
            Self::Date(days) => {
                let nanos = i128::from(days[row]) * DAY;
                if nanos.unsigned_abs() > FARTHEST_NANOS {
                    return false;
                }
                encode_date(nanos, out);
            }
            Self::Timestamp { counts, nanos, is_zoned } => {
                let (count, nanos) = (counts[row], i128::from(counts[row]) * nanos);
                if nanos.unsigned_abs() > FARTHEST_NANOS || count.unsigned_abs() >= u64::MAX / 2 {
                    return false;
                }
                encode_instant(nanos, *is_zoned, out);
            }
            Self::Decimal { digits, scale } => return encode_scaled(digits[row], *scale, out),
        }
        true
    }
}
