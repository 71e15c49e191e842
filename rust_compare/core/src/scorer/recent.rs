//! A map of bounded size, which forgets what has not been used for longest, half at a time.

use hashbrown::HashMap;

use crate::digest::Digest;

pub struct Recent<V> {
    newer: HashMap<Digest, (V, usize)>,
    older: HashMap<Digest, (V, usize)>,
    newer_bytes: usize,
    most_bytes: usize,
}

impl<V: Clone> Recent<V> {
    pub fn new(most_bytes: usize) -> Self {
        Self { newer: HashMap::new(), older: HashMap::new(), newer_bytes: 0, most_bytes }
    }

    pub fn get(&mut self, key: Digest) -> Option<V> {
        if let Some((value, bytes)) = self.older.remove(&key) {
            self.insert(key, value, bytes);
        }
        self.newer.get(&key).map(|(value, _)| value.clone())
    }

    /// `bytes` is what the value holds on the heap.
    pub fn insert(&mut self, key: Digest, value: V, bytes: usize) {
        let size = bytes + size_of::<(Digest, V, usize)>();
        if self.newer_bytes + size > self.most_bytes / 2 {
            self.older = std::mem::take(&mut self.newer);
            self.newer_bytes = 0;
        }
        self.newer_bytes += size;
        self.newer.insert(key, (value, bytes));
    }
}
