//! The tags and fences that a model puts around its reasoning and its answer.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Thought,
    Answer,
    Sql,
}

const TAGS: [(Role, &[&str]); 3] = [
    (Role::Thought, &["think", "thinking", "thought", "reasoning", "scratchpad"]),
    (Role::Answer, &["answer", "solution", "final_answer", "final_sql"]),
    (Role::Sql, &["sql", "query", "sql_query"]),
];
const LONGEST_TAG: usize = 16;

#[rustfmt::skip]
const SQL_LANGUAGES: [&str; 14] = [
    "sql", "sqlite", "sqlite3", "mysql", "mariadb", "postgres", "postgresql", "pgsql", "psql",
    "duckdb", "tsql", "plsql", "bigquery", "snowflake",
];

pub struct Tag<'a> {
    pub role: Role,
    pub name: &'a str,
    pub closes: bool,
    pub length: usize,
}

/// The tag that `text` starts with, if it is one that we know.
pub fn tag(text: &str) -> Option<Tag<'_>> {
    let inner = text.strip_prefix('<')?;
    let inner = &inner[..inner.bytes().take(LONGEST_TAG).position(|byte| byte == b'>')?];
    let name = inner.strip_prefix('/').unwrap_or(inner);
    let (role, _) = TAGS.iter().find(|(_, names)| is_among(name, names))?;
    Some(Tag { role: *role, name, closes: name.len() < inner.len(), length: inner.len() + 2 })
}

/// The text after the tag that closes `opening`.
pub fn after_closing<'a>(text: &'a str, opening: &Tag<'_>) -> Option<&'a str> {
    text.match_indices("</").find_map(|(at, _)| {
        let closing = tag(&text[at..]).filter(|tag| tag.name.eq_ignore_ascii_case(opening.name))?;
        Some(&text[at + closing.length..])
    })
}

pub fn starts_fence(text: &str) -> bool {
    text.starts_with("```") || text.starts_with("~~~")
}

pub fn starts_markup(text: &str) -> bool {
    text.starts_with("```") || tag(text).is_some()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Sql,
    Unnamed,
    Other,
}

/// The language of the fence that `text` starts with, and the text after it.
pub fn open_fence(text: &str) -> (Language, &str) {
    let after = text.trim_start_matches(['`', '~']).trim_start_matches([' ', '\t']);
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-+_".contains(c);
    let (name, rest) = after.split_at(after.find(|c| !is_in_name(c)).unwrap_or(after.len()));
    let is_alone = rest.trim_start_matches([' ', '\t']).starts_with(['\n', '\r', '{']);
    if is_among(name, &SQL_LANGUAGES) {
        (Language::Sql, rest)
    } else if is_alone && name.starts_with(char::is_alphabetic) && !super::prose::is_keyword(name) {
        (Language::Other, rest)
    } else {
        (Language::Unnamed, after)
    }
}

pub fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|other| word.eq_ignore_ascii_case(other))
}
