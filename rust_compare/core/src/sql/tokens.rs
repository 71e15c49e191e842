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
    #[inline]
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

    pub fn is_upper_case(&self) -> bool {
        !self.text.bytes().any(|byte| byte.is_ascii_lowercase())
    }

    #[inline]
    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }
}

/// Whose rules say where a comment, a string or a quoted name ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// The dialect is not known, so the quotes of every dialect count.
    Any,
    Sqlite,
    /// Also DuckDB's. Comments nest, and square brackets quote nothing.
    Postgresql,
    /// `#` starts a comment, `--` needs a space after it, and what is inside `/*! */` is run.
    Mysql,
    /// `//` starts a comment, `$$` quotes, and a backslash escapes in a string but not in a name.
    Snowflake,
    /// `#` starts a comment. Three quotes open a string, and so do `r'` and `b'`.
    Bigquery,
    /// Standard SQL: nothing escapes, and comments do not nest.
    Trino,
    /// `//` and `# ` start comments, comments nest, and a backslash escapes in all quotes.
    Clickhouse,
}

impl Syntax {
    pub const KNOWN: [Self; 7] = [
        Self::Sqlite,
        Self::Postgresql,
        Self::Mysql,
        Self::Snowflake,
        Self::Bigquery,
        Self::Trino,
        Self::Clickhouse,
    ];

    /// No read-only transaction stands behind the guard.
    pub fn is_warehouse(self) -> bool {
        matches!(self, Self::Snowflake | Self::Bigquery | Self::Trino | Self::Clickhouse)
    }

    pub fn of(dialect: &str) -> Self {
        match dialect {
            "sqlite" => Self::Sqlite,
            "postgresql" | "postgres" | "duckdb" => Self::Postgresql,
            "mysql" | "mariadb" => Self::Mysql,
            "snowflake" => Self::Snowflake,
            "bigquery" => Self::Bigquery,
            "trino" | "presto" => Self::Trino,
            "clickhouse" => Self::Clickhouse,
            _ => Self::Any,
        }
    }
}

/// The tokens of `sql` as one engine reads it.
pub fn tokens_in(sql: &str, syntax: Syntax) -> Tokens<'_> {
    if syntax == Syntax::Any { tokens(sql) } else { Tokens::new(sql, syntax) }
}

/// The tokens of `sql`, without its spacing and comments.
pub fn tokens(sql: &str) -> Tokens<'_> {
    let standard = Tokens::new(sql, Syntax::Any);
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
    syntax: Syntax,
    backslash_escapes: bool,
    misread: bool,
    /// Inside MySQL's `/*! */`.
    is_in_run_comment: bool,
}

const OPERATORS: [&str; 11] = ["->>", "->", "<=", ">=", "<>", "!=", "==", "||", "<<", ">>", "::"];

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_spacing();
        let (kind, length) = self.warehouse_token().or_else(|| self.usual_token())?;
        let (text, rest) = self.rest.split_at(length);
        self.rest = rest;
        Some(Token { kind, text })
    }
}

impl<'a> Tokens<'a> {
    fn new(rest: &'a str, syntax: Syntax) -> Self {
        let backslash_escapes = matches!(syntax, Syntax::Mysql | Syntax::Clickhouse);
        Self { rest, syntax, backslash_escapes, misread: false, is_in_run_comment: false }
    }

    /// The kind and the length of the next token, if a warehouse reads it in its own way.
    #[inline]
    fn warehouse_token(&mut self) -> Option<(Kind, usize)> {
        if !self.syntax.is_warehouse() {
            return None;
        }
        Some(match (self.syntax, self.rest.as_bytes()) {
            (Syntax::Snowflake, [b'\'', ..]) => (Kind::Quoted, self.quoted(0, true)),
            (Syntax::Snowflake, [b'$', b'$', ..]) => (Kind::Quoted, end_of(self.rest, 2, "$$")),
            (Syntax::Clickhouse, [b'$', ..]) => {
                heredoc(self.rest).map_or((Kind::Symbol, 1), |length| (Kind::Quoted, length))
            }
            (Syntax::Bigquery, [b'|', b'>', ..]) => (Kind::Symbol, 2),
            (Syntax::Snowflake, [b'`', ..]) | (_, [b'[' | b'$', ..]) => (Kind::Symbol, 1),
            (Syntax::Bigquery, bytes) => (Kind::Quoted, bigquery_quoted(bytes)?),
            _ => return None,
        })
    }

    #[inline]
    fn usual_token(&mut self) -> Option<(Kind, usize)> {
        let bytes = self.rest.as_bytes();
        let (is_mysql, is_postgresql) =
            (self.syntax == Syntax::Mysql, self.syntax == Syntax::Postgresql);
        Some(match *bytes.first()? {
            b'\'' | b'"' => (Kind::Quoted, self.quoted(0, self.backslash_escapes)),
            b'`' => (Kind::Quoted, self.quoted(0, self.backslash_escapes && !is_mysql)),
            b'e' | b'E' if is_postgresql && bytes.get(1) == Some(&b'\'') => {
                (Kind::Quoted, self.quoted(1, true))
            }
            b'[' if !is_postgresql => (Kind::Quoted, end_of(self.rest, 1, "]")),
            b'/' if bytes.starts_with(b"/*!") => (Kind::Quoted, end_of(self.rest, 3, "*/")),
            b'$' if !is_mysql => dollar_quoted(self.rest, is_postgresql)
                .map_or((Kind::Symbol, 1), |end| (Kind::Quoted, end)),
            b'0'..=b'9' => (Kind::Word, word_length(self.rest, true)),
            first if is_word_byte(first) => (Kind::Word, word_length(self.rest, false)),
            b'-' | b'<' | b'>' | b'!' | b'=' | b'|' | b':' => {
                let operator = OPERATORS.iter().find(|operator| self.rest.starts_with(**operator));
                (Kind::Symbol, operator.map_or(1, |operator| operator.len()))
            }
            _ => (Kind::Symbol, 1),
        })
    }

    fn skip_spacing(&mut self) {
        loop {
            let bytes = self.rest.as_bytes();
            let length = match bytes {
                [b' ' | b'\t'..=b'\r', ..] => 1,
                [b'-' | b'/' | b'#' | b'*', ..] => match self.comment_length() {
                    Some(length) => length,
                    None => return,
                },
                [0x80..=0xff, ..] => match self.rest.chars().next() {
                    Some(first) if is_space(first) => first.len_utf8(),
                    _ => return,
                },
                _ => return,
            };
            self.rest = &self.rest[length..];
        }
    }

    fn comment_length(&mut self) -> Option<usize> {
        let rest = self.rest;
        Some(match (self.syntax, rest.as_bytes()) {
            (
                Syntax::Postgresql | Syntax::Snowflake | Syntax::Bigquery | Syntax::Trino,
                [b'-', b'-', ..],
            )
            | (Syntax::Snowflake, [b'/', b'/', ..])
            | (Syntax::Bigquery, [b'#', ..]) => rest.find(['\n', '\r']).unwrap_or(rest.len()),
            (Syntax::Clickhouse, [b'/', b'/', ..] | [b'#', b' ' | b'!', ..]) => {
                end_of(rest, 1, "\n")
            }
            (Syntax::Postgresql | Syntax::Clickhouse, [b'/', b'*', ..]) => {
                nested_comment_length(rest.as_bytes())
            }
            (Syntax::Mysql, [b'-', b'-', b'!'..=b'~' | 0x80.., ..]) => return None,
            (Syntax::Mysql, [b'#', ..]) | (_, [b'-', b'-', ..]) => end_of(rest, 1, "\n"),
            (
                Syntax::Mysql,
                [b'/', b'*', b'!', after @ ..] | [b'/', b'*', b'M', b'!', after @ ..],
            ) => {
                self.is_in_run_comment = true;
                let version = after.iter().take_while(|byte| byte.is_ascii_digit()).count();
                rest.len() - after.len() + version
            }
            (Syntax::Mysql, [b'*', b'/', ..]) if self.is_in_run_comment => {
                self.is_in_run_comment = false;
                2
            }
            // MySQL runs what is inside, so it may be no comment.
            (Syntax::Any, [b'/', b'*', b'!', ..]) => return None,
            (_, [b'/', b'*', ..]) => end_of(rest, 2, "*/"),
            _ => return None,
        })
    }

    /// Where the string or name ends whose opening quote is at `start`.
    fn quoted(&mut self, start: usize, backslash_escapes: bool) -> usize {
        let bytes = self.rest.as_bytes();
        let (quote, mut at) = (bytes[start], start + 1);
        while let Some(&byte) = bytes.get(at) {
            let next = bytes.get(at + 1).copied();
            if (byte == quote && next == Some(quote)) || (byte == b'\\' && backslash_escapes) {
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

/// The length of the string or name that starts here. Even in a raw string, `\'` ends nothing.
fn bigquery_quoted(bytes: &[u8]) -> Option<usize> {
    let start = bytes.iter().take(2).take_while(|byte| b"rRbB".contains(byte)).count();
    let closer = match &bytes[start..] {
        opening @ ([b'\'', b'\'', b'\'', ..] | [b'"', b'"', b'"', ..]) => &opening[..3],
        opening @ [b'\'' | b'"', ..] => &opening[..1],
        opening @ [b'`', ..] if start == 0 => &opening[..1],
        _ => return None,
    };
    let mut at = start + closer.len();
    while at < bytes.len() && !bytes[at..].starts_with(closer) {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    Some(bytes.len().min(at + closer.len()))
}

/// ClickHouse's `$tag$ … $tag$`, which is no string unless it is closed.
fn heredoc(text: &str) -> Option<usize> {
    let length = dollar_quoted(text, true)?;
    let tag = &text[..=text[1..].find('$')? + 1];
    (length >= 2 * tag.len() && text[..length].ends_with(tag)).then_some(length)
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

fn nested_comment_length(bytes: &[u8]) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 && at < bytes.len() {
        (at, depth) = match bytes[at..] {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    at
}

/// The length of PostgreSQL's `$tag$ … $tag$`. Unless `any_tag`, a tag has only ASCII letters.
pub(super) fn dollar_quoted(text: &str, any_tag: bool) -> Option<usize> {
    let is_in_tag =
        |c: char| c.is_ascii_alphabetic() || c == '_' || (any_tag && c.is_alphanumeric());
    let tag = text[1..].find(|c| !is_in_tag(c))? + 1;
    text[tag..].starts_with('$').then(|| end_of(text, tag + 1, &text[..=tag]))
}
