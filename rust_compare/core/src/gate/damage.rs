//! Recognises what spreadsheets, editors and code pages do to the cells of a label.
//!
//! Each test asks whether `written` is what an accident makes of `real`. Two texts that merely
//! look alike are not enough, since an old label on other SQL must block nothing.

use encoding_rs::Encoding;

use crate::sql::tokens::{Kind, tokens};

/// What a spreadsheet shows in place of a cell that it took for a formula.
pub fn is_spreadsheet_error(cell: &str) -> bool {
    const ERRORS: [&str; 9] =
        ["#NAME?", "#REF!", "#VALUE!", "#N/A", "#NUM!", "#DIV/0!", "#NULL!", "#ERROR!", "#ИМЯ?"];
    (cell.starts_with('#') && ERRORS.contains(&cell)) || cell.starts_with("Err:5")
}

/// How `written` seems to have been damaged, if it was once the SQL `real`.
///
/// `may_be_cut` says that the file ends in this cell, with no line end.
pub fn to_sql(real: &str, written: &str, may_be_cut: bool) -> Option<&'static str> {
    let real = squeezed(real);
    if !real.is_ascii()
        && let Some(damage) = to_letters(&real, &squeezed(written))
    {
        Some(damage)
    } else if !written.is_ascii() && to_letters(&squeezed(written), &real).is_some() {
        Some("a letter was lost or garbled in the answer's own file")
    } else if unescaped(written).is_some_and(|mended| squeezed(&mended) == real) {
        Some("its quotes, signs or line ends were rewritten")
    } else {
        is_cut(&real, written, may_be_cut).then_some("it is cut short")
    }
}

/// A quick test, which all SQL passes that [`to_sql`] could find to be the damage.
pub fn may_be_damaged_sql(written: &str) -> bool {
    !written.is_ascii()
        || written.contains('?')
        || unescaped(written).is_some()
        || shows_cut(written)
}

/// As [`to_sql`], for an id.
pub fn to_id(real: &str, written: &str) -> Option<&'static str> {
    if real == written {
        None
    } else if !real.is_ascii() {
        to_letters(real, written)
    } else if became_date(real, written) {
        Some("it was turned into a date")
    } else {
        became_number(real, written).then_some("it was turned into a number")
    }
}

/// A quick test, which every id passes that [`to_id`] could find damaged.
pub fn is_fragile(id: &str) -> bool {
    let is_short_number = || id.len() < 12 && id.bytes().all(|byte| byte.is_ascii_digit());
    match id.as_bytes() {
        _ if !id.is_ascii() => true,
        [b'0'..=b'9', ..] => !is_short_number(),
        ascii => starts_with_month(ascii),
    }
}

/// As [`month`] of the first of its [`words`], but quick enough for every id of a million labels.
fn starts_with_month(ascii: &[u8]) -> bool {
    let start = ascii.iter().position(u8::is_ascii_alphanumeric).unwrap_or(0);
    ascii[start..].first_chunk::<3>().is_some_and(|letters| {
        let letters = letters.map(|letter| letter.to_ascii_lowercase());
        str::from_utf8(&letters).ok().and_then(month_of_prefix).is_some()
    })
}

/// The same for what [`to_id`] could find to be the damage. Five digits may be a date's number.
pub fn may_be_damaged_id(written: &str) -> bool {
    let is_whole_number = || written.bytes().all(|byte| byte.is_ascii_digit());
    is_fragile(written) || written.contains('?') || (written.len() >= 5 && is_whole_number())
}

/// Equal for any two ids of which [`to_id`] finds one to be the other.
pub fn family(id: &str) -> String {
    let is_value = numbers_of_date(id).is_some() || number(id).is_some();
    if is_value { String::new() } else { runs(id).map(|(plain, _)| plain).collect() }
}

/// The tokens end to end, in lower case. Spacing and comments are no part of a label.
fn squeezed(sql: &str) -> String {
    let text: String = tokens(sql).map(|token| token.text).collect();
    text.trim_end_matches(';').to_ascii_lowercase()
}

fn is_mark(character: char) -> bool {
    character == '?' || character == char::REPLACEMENT_CHARACTER
}

/// Each stretch of ASCII, with the other characters and the marks that follow it.
fn runs(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_odd = |character: char| !character.is_ascii() || character == '?';
    std::iter::from_fn(move || {
        let (plain, rest) = text.split_at(text.find(is_odd).unwrap_or(text.len()));
        let (odd, rest) = rest.split_at(rest.find(|c| !is_odd(c)).unwrap_or(rest.len()));
        (!std::mem::replace(&mut text, rest).is_empty()).then_some((plain, odd))
    })
}

fn to_letters(real: &str, written: &str) -> Option<&'static str> {
    if real == written {
        return None;
    }
    let marks = |text: &str| text.chars().filter(|c| is_mark(*c)).count();
    // A wrong code page may both garble some letters and lose others.
    let is_garbled = written.contains(char::REPLACEMENT_CHARACTER);
    let fits = |((plain, odd), (other_plain, other_odd)): ((&str, &str), (&str, &str))| {
        let mut letters = odd.chars();
        let mut kept = other_odd.chars().filter(|c| !is_mark(*c));
        plain == other_plain
            && odd.is_empty() == other_odd.is_empty()
            && (is_garbled || kept.all(|kept| letters.any(|letter| letter == kept)))
    };
    if marks(written) > marks(real)
        && runs(real).count() == runs(written).count()
        && runs(real).zip(runs(written)).all(fits)
    {
        return Some("a letter was lost");
    }
    is_misread(real, written).then_some("it was read in the wrong code page")
}

/// Whether the two texts are the same bytes, in two encodings or through two such misreadings.
fn is_misread(real: &str, written: &str) -> bool {
    const CODE_PAGES: &str = "utf-8 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 \
        windows-874 cp866 koi8-r koi8-u latin2 cyrillic l9 macintosh x-mac-cyrillic sjis euc-jp \
        gbk big5 euc-kr";
    let start = |text| runs(text).next().map(|(plain, _)| plain);
    if written.is_ascii() || start(real) != start(written) {
        return false;
    }
    let as_bytes = |text: &str| -> Vec<Vec<u8>> {
        let pages = CODE_PAGES.split(' ').filter_map(|name| Encoding::for_label(name.as_bytes()));
        let whole = pages.map(|page| page.encode(text)).filter(|(.., has_lost)| !has_lost);
        // The standard that `encoding_rs` follows has no true Latin-1.
        let latin: Result<_, _> = text.chars().map(u8::try_from).collect();
        whole.map(|(bytes, ..)| bytes.into_owned()).chain(latin).collect()
    };
    let (saved, once) = (as_bytes(real), as_bytes(written));
    let twice = once.iter().filter_map(|bytes| str::from_utf8(bytes).ok()).flat_map(as_bytes);
    once.iter().cloned().chain(twice).any(|bytes| saved.contains(&bytes))
}

/// The text without the escapes and the typography that other programs put in; `None` if it has
/// none of them.
fn unescaped(written: &str) -> Option<String> {
    const REWRITES: [(&str, &str); 17] = [
        ("‘", "'"),
        ("’", "'"),
        ("“", "\""),
        ("”", "\""),
        ("\"\"", "\""),
        ("\\\"", "\""),
        ("\\n", "\n"),
        ("\\r", "\r"),
        ("\\t", "\t"),
        ("_x000D_", "\r"),
        ("<br>", "\n"),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&#39;", "'"),
        ("&#x27;", "'"),
        ("&quot;", "\""),
        ("&amp;", "&"),
    ];
    let found = REWRITES.iter().filter(|(rewritten, _)| written.contains(rewritten));
    found.fold(None, |text, (rewritten, plain)| {
        Some(text.as_deref().unwrap_or(written).replace(rewritten, plain))
    })
}

fn is_cut(real: &str, written: &str, may_be_cut: bool) -> bool {
    let kept = squeezed(written.trim_end_matches(['…', '.']));
    kept.len() < real.len() && real.starts_with(&kept) && (may_be_cut || shows_cut(written))
}

/// The start of a query may be a whole query too, so there must be a sign of the cut.
fn shows_cut(written: &str) -> bool {
    /// The most that a cell holds in old and in new Excel, and in Google Sheets.
    const CELL_LIMITS: [usize; 3] = [255, 32_767, 50_000];
    const NEVER_LAST: [&str; 12] =
        ["select", "from", "where", "and", "or", "on", "join", "by", "as", "in", "like", "limit"];
    let (depth, last) = tokens(written).fold((0, None), |(depth, _), token| {
        (depth + i64::from(token.is("(")) - i64::from(token.is(")")), Some(token))
    });
    let is_open = last.is_some_and(|last| match last.kind {
        Kind::Symbol => !last.is_any(&[")", ";"]),
        Kind::Word => last.is_any(&NEVER_LAST) || last.text.ends_with(['…', '.']),
        Kind::Quoted => last.text.len() == 1 || !last.text.ends_with(['\'', '"', '`', ']', '$']),
    });
    is_open || depth > 0 || CELL_LIMITS.contains(&written.chars().count())
}

/// Runs of digits, and runs of letters.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).flat_map(|part| {
        let mut rest = part;
        std::iter::from_fn(move || {
            let is_number = rest.chars().next()?.is_ascii_digit();
            let end = rest.find(|c: char| c.is_ascii_digit() != is_number).unwrap_or(rest.len());
            let word;
            (word, rest) = rest.split_at(end);
            Some(word)
        })
    })
}

/// The month that a word names, by its first three letters in the commonest languages.
fn month(word: &str) -> Option<u32> {
    month_of_prefix(&word.chars().take(3).flat_map(char::to_lowercase).collect::<String>())
}

#[inline]
fn month_of_prefix(lower_case: &str) -> Option<u32> {
    Some(match lower_case {
        "jan" | "ene" | "gen" | "sty" | "янв" => 1,
        "feb" | "fév" | "fev" | "lut" | "фев" => 2,
        "mar" | "mär" | "mrz" | "mrt" | "мар" => 3,
        "apr" | "avr" | "abr" | "kwi" | "апр" => 4,
        "may" | "mai" | "mag" | "mei" | "maj" | "мая" | "май" => 5,
        "jun" | "jui" | "giu" | "cze" | "июн" => 6,
        "jul" | "lug" | "lip" | "июл" => 7,
        "aug" | "aoû" | "ago" | "sie" | "авг" => 8,
        "sep" | "set" | "wrz" | "сен" => 9,
        "oct" | "okt" | "ott" | "out" | "paź" | "окт" => 10,
        "nov" | "lis" | "ноя" => 11,
        "dec" | "déc" | "dez" | "dic" | "gru" | "дек" => 12,
        _ => return None,
    })
}

/// The parts of what a spreadsheet could take for a date or a time, with years in two digits.
fn numbers_of_date(text: &str) -> Option<Vec<u32>> {
    const FILLERS: [&str; 8] = ["T", "AM", "PM", "г", "年", "月", "日", "de"];
    let parts = words(text).filter(|word| !FILLERS.contains(word));
    let numbers = parts.map(|word| word.parse().ok().filter(|n| *n < 10_000).or(month(word)));
    let numbers: Vec<u32> = numbers.map(|number| Some(number? % 100)).collect::<Option<_>>()?;
    (numbers.len() >= 2).then_some(numbers)
}

fn became_date(real: &str, written: &str) -> bool {
    let Some(parts) = numbers_of_date(real) else { return false };
    // `1-3` is another id than `3-1`. A spreadsheet writes a month's name, or adds the year.
    let has_name = written.chars().any(char::is_alphabetic);
    let is_whole_date = |numbers: &Vec<u32>| has_name || numbers.len() > 2;
    let shown = numbers_of_date(written).filter(is_whole_date).or_else(|| day_of_serial(written));
    // Ids such as `1.2.3` and `1.3.2` have one form, which a spreadsheet would have changed.
    let form = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0");
    let is_same_form = form(real) == form(written);
    let Some(mut shown) = shown.filter(|_| !is_same_form) else { return false };
    parts
        .iter()
        .all(|part| shown.iter().position(|n| n == part).map(|at| shown.remove(at)).is_some())
}

/// A spreadsheet keeps a date as the number of days since the end of 1899.
fn day_of_serial(text: &str) -> Option<Vec<u32>> {
    use chrono::{Datelike, Days, NaiveDate};
    let days = text.parse().ok().filter(|days| (10_000..100_000).contains(days))?;
    let day = NaiveDate::from_ymd_opt(1899, 12, 30)? + Days::new(days);
    Some(vec![day.year() as u32 % 100, day.month(), day.day()])
}

fn number(text: &str) -> Option<f64> {
    let is_grouped = text.matches(',').count() > 1 || (text.contains(',') && text.contains('.'));
    let plain = text.replace(',', if is_grouped { "" } else { "." });
    plain.parse().ok().filter(|_| text.starts_with(|c: char| c.is_ascii_digit()))
}

/// As in `1.1` for `1.10`, or `1.23457E+12` for a long number, of which 15 digits at most are kept.
fn became_number(real: &str, written: &str) -> bool {
    let Some((value, shown)) = number(real).zip(number(written)) else { return false };
    let kept_digits = match written.split_once(['E', 'e']) {
        Some((digits, _)) => digits.bytes().filter(u8::is_ascii_digit).count(),
        None if real.len() > 15 && !real.contains('.') => {
            return written.len() == real.len()
                && written[..14] == real[..14]
                && written[15..].bytes().all(|digit| digit == b'0');
        }
        None => return value == shown && !(written.contains('.') && written.ends_with('0')),
    };
    let places = kept_digits.saturating_sub(1);
    format!("{value:.places$e}") == format!("{shown:.places$e}")
}
