//! Finds the labels of a question, among millions that came in any order.
//!
//! One table of all the questions would miss the processor's cache for nearly every label. So the
//! labels are first dealt into shards by their question's id. A shard fits in the cache, and the
//! shards are indexed on all cores.

use hashbrown::HashMap;

use super::keys::{Key, id_key};
use super::labels::{Label, Place};

const SHARDS: usize = 128;

/// Labels wait in chunks of this many, since a list that grows is copied again and again.
const CHUNK_LABELS: usize = 512;

fn shard_of(question: Key) -> usize {
    question[0] as usize % SHARDS
}

/// Texts end to end, in one allocation.
#[derive(Default)]
struct Ids {
    text: String,
    ends: Vec<u32>,
}

impl Ids {
    fn push(&mut self, id: &str) {
        self.text.push_str(id);
        self.ends.push(self.text.len() as u32);
    }

    fn get(&self, at: usize) -> &str {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[at] as usize]
    }
}

/// Labels in the order that they were read, and the id of each one's question.
#[derive(Default)]
struct Chunk {
    labels: Vec<Label>,
    ids: Ids,
}

impl Chunk {
    /// An empty one, despite as much.
    fn next(&self) -> Self {
        let text = String::with_capacity(self.ids.text.len() * 9 / 8);
        let ids = Ids { text, ends: Vec::with_capacity(CHUNK_LABELS) };
        Self { labels: Vec::with_capacity(CHUNK_LABELS), ids }
    }
}

/// Labels that are dealt into shards, and not yet indexed.
#[derive(Default)]
pub struct Dealt {
    /// Empty until the first label comes.
    shards: Vec<Vec<Chunk>>,
    count: u64,
}

impl Dealt {
    #[inline]
    pub fn push(&mut self, question_id: &str, label: Label) {
        if self.shards.is_empty() {
            self.shards.resize_with(SHARDS, Vec::new);
        }
        let chunks = &mut self.shards[shard_of(id_key(question_id))];
        if chunks.last().is_none_or(|last| last.labels.len() == CHUNK_LABELS) {
            chunks.push(chunks.last().map(Chunk::next).unwrap_or_default());
        }
        let last = chunks.len() - 1;
        chunks[last].labels.push(label);
        chunks[last].ids.push(question_id);
        self.count += 1;
    }

    pub fn absorb(&mut self, later: Self) {
        self.shards.resize_with(SHARDS, Vec::new);
        self.shards.iter_mut().zip(later.shards).for_each(|(own, later)| own.extend(later));
        self.count += later.count;
    }
}

/// Within a shard, the questions are numbered from 0.
#[derive(Default)]
struct Shard {
    /// Sorted by question, then key, then place.
    labels: Vec<Label>,
    /// Where each question's labels start, and at the end their number.
    starts: Vec<u32>,
    ids: Ids,
    first_places: Vec<Place>,
    /// By the id's digest, which unlike a string is found with one read of memory.
    numbers: HashMap<Key, u32>,
}

impl Shard {
    fn new(at: usize, mut chunks: Vec<Chunk>) -> Self {
        let (mut shard, mut counts) = (Self::default(), Vec::<u32>::new());
        for Chunk { labels, ids } in &mut chunks {
            for (row, label) in labels.iter_mut().enumerate() {
                let id = ids.get(row);
                label.question = *shard.numbers.entry(id_key(id)).or_insert_with(|| {
                    shard.ids.push(id);
                    shard.first_places.push(label.place());
                    counts.push(0);
                    counts.len() as u32 - 1
                });
                counts[label.question as usize] += 1;
            }
        }
        let mut total = 0;
        shard.starts.push(0);
        shard.starts.extend(counts.iter().map(|count| {
            total += count;
            total
        }));
        let mut slots: Vec<Option<Label>> = (0..total).map(|_| None).collect();
        let mut free = shard.starts.clone();
        for mut label in chunks.into_iter().flat_map(|chunk| chunk.labels) {
            let own = label.question as usize;
            label.question = number(at, own);
            slots[free[own] as usize] = Some(label);
            free[own] += 1;
        }
        shard.labels = slots.into_iter().map(|slot| slot.expect("each slot was counted")).collect();
        for ends in shard.starts.windows(2) {
            shard.labels[ends[0] as usize..ends[1] as usize].sort_by_key(|label| label.key);
        }
        shard
    }
}

/// A question's number among all, from its shard and its number there.
fn number(shard: usize, own: usize) -> u32 {
    (own * SHARDS + shard) as u32
}

/// The numbers of the questions have gaps, and say nothing of their order in the files.
pub struct Index(Vec<Shard>);

impl Index {
    pub fn new(mut dealt: Dealt) -> Self {
        dealt.shards.resize_with(SHARDS, Vec::new);
        let threads = if dealt.count > crate::WORTH_A_THREAD { crate::cores() } else { 1 };
        let mut shards: Vec<_> = dealt.shards.into_iter().enumerate().collect();
        let built = crate::side_by_side(shards.chunks_mut(SHARDS.div_ceil(threads)), |share| {
            let built = share.iter_mut().map(|(at, own)| Shard::new(*at, std::mem::take(own)));
            built.collect::<Vec<_>>()
        });
        Self(built.into_iter().flatten().collect())
    }

    fn locate(&self, question: u32) -> (&Shard, usize) {
        (&self.0[question as usize % SHARDS], question as usize / SHARDS)
    }

    pub fn question(&self, id: &str) -> Option<u32> {
        let key = id_key(id);
        let own = self.0[shard_of(key)].numbers.get(&key)?;
        Some(number(shard_of(key), *own as usize))
    }

    /// In no useful order: see [`Self::first_place`].
    pub fn questions(&self) -> impl Iterator<Item = u32> {
        let shards = self.0.iter().enumerate();
        shards.flat_map(|(at, shard)| (0..shard.numbers.len()).map(move |own| number(at, own)))
    }

    /// Every question's number is below this.
    pub fn bound(&self) -> usize {
        self.0.iter().map(|shard| shard.numbers.len() * SHARDS).max().unwrap_or(0)
    }

    pub fn id_of(&self, question: u32) -> &str {
        let (shard, own) = self.locate(question);
        shard.ids.get(own)
    }

    /// Where the question's first label stands. Messages name questions in this order.
    pub fn first_place(&self, question: u32) -> Place {
        let (shard, own) = self.locate(question);
        shard.first_places[own]
    }

    /// Sorted by key, and then by place.
    pub fn labels_of(&self, question: u32) -> &[Label] {
        let (shard, own) = self.locate(question);
        &shard.labels[shard.starts[own] as usize..shard.starts[own + 1] as usize]
    }

    pub fn labels(&self) -> impl Iterator<Item = &Label> {
        self.0.iter().flat_map(|shard| &shard.labels)
    }
}
