//! SQL inside Markdown code fences.

const FENCE: &str = "```";
const LANGUAGES: [&str; 8] =
    ["sql", "sqlite", "sqlite3", "mysql", "postgres", "postgresql", "pgsql", "duckdb"];
const QUERY_STARTS: [&str; 4] = ["select", "with", "values", "("];
/// Looking at a block may scan all the text after it.
const MAX_BLOCKS: usize = 100;

pub fn is_fenced(reply: &str) -> bool {
    next_fence(reply, starts_query(reply)).is_some()
}

/// The SQL in a model's reply: the reply itself if it has no fence, else the first fenced
/// block that holds a query, else the first block. A fence need not be closed, nor opened.
pub fn extract(reply: &str) -> &str {
    // A prompt that ends in an open fence gets a reply that only closes it.
    let is_open = starts_query(reply);
    let Some(first) = next_fence(reply, is_open) else { return reply };
    let after = reply[first..].trim_start_matches('`');
    if is_open && without_language(after).len() == after.len() {
        return reply[..first].trim();
    }
    let mut blocks = Vec::new();
    let mut rest = &reply[first..];
    while !rest.is_empty() && blocks.len() < MAX_BLOCKS {
        let body = without_language(rest.trim_start_matches('`'));
        let end = next_fence(body, starts_query(body)).unwrap_or(body.len());
        blocks.push(body[..end].trim());
        let prose = body[end..].trim_start_matches('`');
        rest = prose.find(FENCE).map_or("", |at| &prose[at..]);
    }
    blocks.iter().find(|block| starts_query(block)).unwrap_or(&blocks[0])
}

/// Where the next fence starts. Inside a query, backticks in a string are no fence, and the
/// backtick that closes a name is not part of one.
fn next_fence(text: &str, in_query: bool) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        if bytes[at..].starts_with(FENCE.as_bytes()) {
            return Some(at);
        }
        let is_quote = in_query && matches!(bytes[at], b'\'' | b'"' | b'`');
        // A quote that its own line does not close may be an apostrophe in a comment.
        let close = is_quote.then(|| memchr::memchr2(bytes[at], b'\n', &bytes[at + 1..])).flatten();
        at += close.map_or(1, |close| if bytes[at + 1 + close] == b'\n' { 1 } else { close + 2 });
    }
    None
}

fn without_language(block: &str) -> &str {
    let word_end = block.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(block.len());
    let (word, rest) = block.split_at(word_end);
    let is_known = LANGUAGES.iter().any(|language| word.eq_ignore_ascii_case(language));
    let is_alone = rest.starts_with(['\n', '\r']) && !starts_query(word);
    if !word.is_empty() && (is_known || is_alone) { rest } else { block }
}

fn starts_query(text: &str) -> bool {
    super::tokens::tokens(text).next().is_some_and(|first| first.is_any(&QUERY_STARTS))
}
