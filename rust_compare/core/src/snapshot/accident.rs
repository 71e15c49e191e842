//! Tells a call that failed from a system that chose not to answer.
//!
//! Both leave an empty answer. Harnesses write the failure beside it, under many names.

use std::borrow::Cow;

use super::field::any_text;
use super::mapping::Tree;
use crate::files::table::column_key;
use crate::json::Cursor;

/// How harnesses and spreadsheets write that there was no error.
const NO_ERROR: [&str; 10] = ["", "0", "0.0", "false", "none", "null", "nan", "n/a", "[]", "{}"];

/// A field whose [`column_key`] ends in one of these holds an error. The clearest come first.
const ERROR_ENDINGS: [&str; 20] = [
    "error",
    "errormessage",
    "errormsg",
    "errmsg",
    "exception",
    "exceptionmessage",
    "errors",
    "errortext",
    "errordetail",
    "errordetails",
    "errorreason",
    "failurereason",
    "failure",
    "traceback",
    "stacktrace",
    "errorkind",
    "errortype",
    "exceptiontype",
    "errorcode",
    "timedout",
];

/// A field that starts with one of these describes the question or the gold, and not the call.
const NOT_OF_THE_CALL: [&str; 4] = ["gold", "expect", "noerror", "firstpass"];

/// Fields that hold a harness's verdict. There, "failed" means only that the answer is wrong.
const VERDICT_KEYS: [&str; 12] = [
    "storedverdict",
    "match",
    "matched",
    "ismatch",
    "correct",
    "iscorrect",
    "passed",
    "ex",
    "execmatch",
    "executionmatch",
    "outcome",
    "verdict",
];
const FAILED_VERDICTS: [&str; 7] =
    ["error", "execerror", "executionerror", "prederror", "timeout", "predtimeout", "nosql"];

/// A status that holds one of these says that the call did not end well.
const BAD_STATUS_PARTS: [&str; 14] = [
    "error",
    "fail",
    "timeout",
    "timedout",
    "exception",
    "crash",
    "abort",
    "cancel",
    "ratelimit",
    "throttl",
    "unavailable",
    "killed",
    "length",
    "maxtokens",
];

/// The error that this value of an error field reports, if any.
pub fn message(value: &[u8]) -> Option<Cow<'_, str>> {
    let text = any_text(&mut Cursor::new(value)).ok()?;
    (!NO_ERROR.iter().any(|word| text.trim().eq_ignore_ascii_case(word))).then_some(text)
}

/// Whether a field of this name can say that a call failed.
pub fn is_error_key(key: &str) -> bool {
    report(key, b"\"error\"").or_else(|| report(key, b"false")).is_some()
}

/// The failure that any of these fields reports, also from inside an object such as `metadata`.
pub fn reported_error(fields: &[(String, &[u8])]) -> Option<String> {
    const DEPTH: usize = 3;
    clearest(fields, DEPTH)
}

fn clearest(fields: &[(String, &[u8])], depth: usize) -> Option<String> {
    let reports = fields.iter().filter_map(|(key, value)| report(key, value));
    reports.min_by_key(|(rank, _)| *rank).map(|(_, message)| message).or_else(|| {
        let nested = fields.iter().filter(|(key, value)| {
            depth > 1 && value.starts_with(b"{") && is_of_the_call(&column_key(key))
        });
        nested.into_iter().find_map(|(_, value)| clearest(&value.children(), depth - 1))
    })
}

fn is_of_the_call(key: &str) -> bool {
    !NOT_OF_THE_CALL.iter().any(|start| key.starts_with(start))
}

/// The failure that one field reports, after a rank that is lower for a clearer report.
fn report(field: &str, value: &[u8]) -> Option<(usize, String)> {
    let key = Some(column_key(field)).filter(|key| is_of_the_call(key))?;
    if let Some(rank) = ERROR_ENDINGS.iter().position(|ending| key.ends_with(ending)) {
        return message(value).map(|text| (rank, text.into()));
    }
    let text = any_text(&mut Cursor::new(value)).ok()?;
    let word = column_key(&text);
    let is_status = ["status", "state", "statuscode", "finishreason", "stopreason"]
        .iter()
        .any(|ending| key.ends_with(ending));
    let message = if VERDICT_KEYS.contains(&&*key) {
        FAILED_VERDICTS.contains(&&*word).then(|| text.to_string())
    } else if is_status {
        let is_http_error = text.parse::<f64>().is_ok_and(|code| (400.0..600.0).contains(&code));
        let is_bad = BAD_STATUS_PARTS.iter().any(|part| word.contains(part)) && word != "noerror";
        (is_http_error || is_bad).then(|| format!("{field}: {text}"))
    } else {
        let has_failed = match &*key {
            "success" | "succeeded" | "ok" => ["false", "no", "0"].contains(&&*word),
            "failed" | "crashed" | "timeout" => ["true", "yes"].contains(&&*word),
            "err" => message(value).is_some(),
            _ => false,
        };
        has_failed.then(|| format!("{field}: {text}"))
    };
    message.map(|message| (ERROR_ENDINGS.len(), message))
}
