//! Finds a field where the user says that it is: under another name, or at a dotted path.

use jiter::Peek;

use crate::files::table::column_key;
use crate::json::Cursor;

/// A team's own names for the fields of a plain snapshot, as (ours, theirs).
#[derive(Debug, Default, Clone)]
pub struct Fields(pub Vec<(String, String)>);

impl Fields {
    /// What a key of the file means to us; the empty text if it means nothing.
    #[inline]
    pub(super) fn ours<'k>(&'k self, key: &'k str) -> &'k str {
        match self.0.iter().find(|(_, theirs)| theirs == key) {
            Some((ours, _)) => ours,
            // Their field of our name means something else.
            None if self.0.iter().any(|(ours, _)| ours == key) => "",
            None => key,
        }
    }
}

/// Nested values: JSON text, or the objects that Python has read from a file.
pub trait Tree: Clone {
    fn is_null(&self) -> bool;
    /// An object's fields, or a list's items under their positions.
    fn children(&self) -> Vec<(String, Self)>;
}

/// What stands at a dotted path such as `reply.choices.0.sql`.
///
/// A key may itself hold dots, as a flattened table's columns do. A null on the way gives null.
pub fn follow<T: Tree>(value: &T, path: &str) -> Option<T> {
    if value.is_null() {
        return Some(value.clone());
    }
    let children = value.children();
    let keys: Vec<&str> = children.iter().map(|(key, _)| key.as_str()).collect();
    let child = |name| find_key(&keys, name).map(|at| &children[at].1);
    child(path).cloned().or_else(|| {
        path.match_indices('.').find_map(|(dot, _)| follow(child(&path[..dot])?, &path[dot + 1..]))
    })
}

/// The position of `name` among `keys`, or else of the same name in another case or spacing.
pub fn find_key(keys: &[&str], name: &str) -> Option<usize> {
    let steps = |path: &str| path.split('.').map(column_key).collect::<Vec<_>>();
    keys.iter().position(|key| *key == name).or_else(|| {
        let wanted = Some(steps(name)).filter(|steps| !steps.contains(&String::new()))?;
        keys.iter().position(|key| steps(key) == wanted)
    })
}

impl Tree for &[u8] {
    fn is_null(&self) -> bool {
        *self == b"null"
    }

    fn children(&self) -> Vec<(String, Self)> {
        let (mut cursor, mut children) = (Cursor::new(self), Vec::new());
        // The text has been read once already, so it is valid.
        let _ = match cursor.peek() {
            Ok(Peek::Object) => cursor
                .object(|cursor, key| cursor.raw().map(|text| children.push((key.into(), text)))),
            Ok(Peek::Array) => cursor.array(|cursor, _| {
                cursor.raw().map(|text| children.push((children.len().to_string(), text)))
            }),
            _ => Ok(()),
        };
        children
    }
}
