//! Values as Python's `str` writes them. Two benchmarks' scripts sort by that.

use crate::value::Value;

pub fn float(value: f64) -> String {
    let text = format!("{value:?}").to_lowercase();
    match text.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>())) {
        Some((digits, Ok(power))) => format!("{digits}e{power:+03}"),
        _ => text,
    }
}

fn bytes(value: &[u8]) -> String {
    let quote = if value.contains(&b'\'') && !value.contains(&b'"') { '"' } else { '\'' };
    let escaped = value.iter().map(|&byte| match byte {
        b'\'' | b'"' if char::from(byte) != quote => char::from(byte).to_string(),
        _ => byte.escape_ascii().to_string(),
    });
    format!("b{quote}{}{quote}", escaped.collect::<String>())
}

/// `str(value)`, and the name of its type.
pub fn of(value: &Value<'_>) -> (String, &'static str) {
    match value {
        Value::Null => ("None".into(), "NoneType"),
        Value::Bool(flag) => (if *flag { "True" } else { "False" }.into(), "bool"),
        Value::Int(int) => (int.to_string(), "int"),
        Value::Float(number) => (float(*number), "float"),
        Value::Decimal(digits) => (digits.to_string(), "decimal.Decimal"),
        Value::Text(text) => (String::from_utf8_lossy(text).into_owned(), "str"),
        Value::Blob(blob) => (bytes(blob), "bytes"),
        Value::Temporal(time) => (time.to_string().replace('T', " "), time.kind()),
        other => (other.to_string(), "object"),
    }
}
