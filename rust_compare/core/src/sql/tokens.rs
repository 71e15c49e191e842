//! A tokeniser that accepts any text, in any dialect. A parser cannot serve here: labels must
//! match SQL that does not parse, and a label does not say which dialect it is in.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A keyword, an unquoted name or a number.
    Word,
    /// A string or a quoted name, with its quotes.
    Quoted,
    Symbol,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
}

impl Token<'_> {
    /// Whether this is the given keyword or symbol, in any letter case.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    /// The name that it spells, without its quotes.
    pub fn name(&self) -> String {
        match self.text.chars().next() {
            Some('[') => self.text.trim_matches(['[', ']']).into(),
            Some(quote @ ('"' | '`' | '\'')) => {
                let inner = self.text[1..].strip_suffix(quote).unwrap_or(&self.text[1..]);
                inner.replace(&String::from_iter([quote; 2]), &String::from(quote))
            }
            _ => self.text.into(),
        }
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }
}

/// The tokens of `sql`, without its spacing and comments.
pub fn tokens(sql: &str) -> Tokens<'_> {
    let standard = Tokens { rest: sql, backslash_escapes: false, misread: false };
    if memchr::memchr(b'\\', sql.as_bytes()).is_none() {
        return standard;
    }
    // 'C:\' is a whole string in standard SQL, and 'it\'s' is one in MySQL. Take the standard
    // reading unless it leaves a quote open or runs a string into a word.
    let mut trial = standard.clone();
    trial.by_ref().for_each(drop);
    Tokens { backslash_escapes: trial.misread, ..standard }
}

#[derive(Clone)]
pub struct Tokens<'a> {
    rest: &'a str,
    backslash_escapes: bool,
    misread: bool,
}

const OPERATORS: [&str; 11] = ["->>", "->", "<=", ">=", "<>", "!=", "==", "||", "<<", ">>", "::"];

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_spacing();
        let bytes = self.rest.as_bytes();
        let (kind, length) = match *bytes.first()? {
            quote @ (b'\'' | b'"' | b'`') => (Kind::Quoted, self.quoted(quote)),
            b'[' => (Kind::Quoted, end_of(self.rest, 1, "]")),
            b'/' if bytes.starts_with(b"/*!") => (Kind::Quoted, end_of(self.rest, 3, "*/")),
            b'$' => dollar_quoted(self.rest).map_or((Kind::Symbol, 1), |end| (Kind::Quoted, end)),
            b'0'..=b'9' => (Kind::Word, word_length(self.rest, true)),
            first if is_word_byte(first) => (Kind::Word, word_length(self.rest, false)),
            b'-' | b'<' | b'>' | b'!' | b'=' | b'|' | b':' => {
                let operator = OPERATORS.iter().find(|operator| self.rest.starts_with(**operator));
                (Kind::Symbol, operator.map_or(1, |operator| operator.len()))
            }
            _ => (Kind::Symbol, 1),
        };
        let (text, rest) = self.rest.split_at(length);
        self.rest = rest;
        Some(Token { kind, text })
    }
}

impl Tokens<'_> {
    fn skip_spacing(&mut self) {
        loop {
            let bytes = self.rest.as_bytes();
            let length = match bytes {
                [b' ' | b'\t'..=b'\r', ..] => 1,
                [b'-', b'-', ..] => end_of(self.rest, 2, "\n"),
                // MySQL runs what is inside /*! */, so that is no comment.
                [b'/', b'*', rest @ ..] if !rest.starts_with(b"!") => end_of(self.rest, 2, "*/"),
                [0x80..=0xff, ..] => match self.rest.chars().next() {
                    Some(first) if is_space(first) => first.len_utf8(),
                    _ => return,
                },
                _ => return,
            };
            self.rest = &self.rest[length..];
        }
    }

    fn quoted(&mut self, quote: u8) -> usize {
        let bytes = self.rest.as_bytes();
        let mut at = 1;
        while let Some(&byte) = bytes.get(at) {
            let next = bytes.get(at + 1).copied();
            if (byte == quote && next == Some(quote)) || (byte == b'\\' && self.backslash_escapes) {
                at += 2;
            } else if byte == quote {
                self.misread |= bytes[at - 1] == b'\\' && next.is_some_and(is_word_byte);
                return at + 1;
            } else {
                at += 1;
            }
        }
        self.misread = true;
        bytes.len()
    }
}

fn is_space(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80
}

fn word_length(text: &str, is_number: bool) -> usize {
    let in_word = |byte: u8| is_word_byte(byte) || (is_number && byte == b'.');
    let ends_word = |c: char| if c.is_ascii() { !in_word(c as u8) } else { is_space(c) };
    match text.bytes().position(|byte| !byte.is_ascii() || !in_word(byte)) {
        Some(end) if text.as_bytes()[end].is_ascii() => end,
        Some(_) => text.find(ends_word).unwrap_or(text.len()),
        None => text.len(),
    }
}

/// Where the first `closer` from `start` ends, or the end of the text if there is none.
fn end_of(text: &str, start: usize, closer: &str) -> usize {
    text[start..].find(closer).map_or(text.len(), |at| start + at + closer.len())
}

/// The length of PostgreSQL's `$tag$ … $tag$`.
fn dollar_quoted(text: &str) -> Option<usize> {
    let tag = text[1..].find(|c: char| !c.is_ascii_alphabetic() && c != '_')? + 1;
    text[tag..].starts_with('$').then(|| end_of(text, tag + 1, &text[..=tag]))
}
