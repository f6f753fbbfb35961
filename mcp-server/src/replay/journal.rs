//! The journal: what a call has done and been told so far.

use std::collections::{BTreeMap, BTreeSet};

use mcpbelt_core::internal::from_text;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::{Runtime, to_json};

/// Entries that, checkpoints apart, are added and never changed, in no order that matters. So they
/// can be sealed into a request as they are, or be kept in a table one insert at a time.
#[derive(Default)]
pub(crate) struct Journal {
    /// As JSON, which for small objects is a hundredth of their size.
    entries: BTreeMap<(Kind, String), Box<RawValue>>,
    /// In a task or under a claim, those that the store does not have yet.
    unsaved: Option<BTreeSet<(Kind, String)>>,
}

/// A kind, a key and a value.
pub(crate) type Entry = (Kind, String, Value);

/// The same, on its way to be stored.
pub(crate) type Written = (Kind, String, Box<RawValue>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// A fact about the whole call: its `id`.
    Call,
    /// A step's key, and its result.
    Step,
    /// A question's digest, and its key on the wire.
    Question,
    /// A question's key on the wire, and its answer.
    Answer,
    /// A sleep's key with a counter, and when it ends, in milliseconds since 1970.
    Sleep,
    /// A checkpoint's key, and its turn with what was last saved under it.
    Checkpoint,
}

/// What is too deep to be read was refused when the journal was loaded, or is from this very run.
fn read(json: &RawValue) -> Value {
    from_text(json.get()).unwrap_or_default()
}

impl FromIterator<Entry> for Journal {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|(kind, key, value)| ((kind, key), to_json(&value)));
        Self { entries: entries.collect(), unsaved: None }
    }
}

impl Journal {
    /// As a task's journal, which keeps track of what is added to it.
    pub(crate) fn stored(self) -> Self {
        Self { unsaved: Some(BTreeSet::new()), ..self }
    }

    /// Adds what an earlier run of this round has finished, and keeps track of additions from now on.
    pub(crate) fn go_on_from(&mut self, finished: Vec<Entry>) {
        self.entries.extend(Self::from_iter(finished).entries);
        self.unsaved = Some(BTreeSet::new());
    }

    /// What two calls that did the same have in common: all but their ids and the times of sleeps.
    pub(crate) fn history(&self) -> impl Iterator<Item = (Kind, &str, Value)> {
        let entries =
            self.entries.iter().map(|((kind, key), value)| (*kind, key.as_str(), read(value)));
        entries.filter(|(kind, ..)| !matches!(kind, Kind::Call | Kind::Sleep))
    }

    pub(crate) fn into_entries(self) -> impl Iterator<Item = Written> {
        self.entries.into_iter().map(|((kind, key), value)| (kind, key, value))
    }

    pub(super) fn has(&self, kind: Kind, key: &str) -> bool {
        self.entries.contains_key(&(kind, key.to_owned()))
    }

    pub(super) fn keys(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.entries.keys().filter(move |(it, _)| *it == kind).map(|(_, key)| key.as_str())
    }

    pub(super) fn get(&self, kind: Kind, key: &str) -> Option<Value> {
        self.entries.get(&(kind, key.to_owned())).map(|json| read(json))
    }

    /// Adds an entry. One that is already there stays as it is.
    pub(super) fn append(&mut self, kind: Kind, key: &str, value: &Value) {
        self.entries.entry((kind, key.to_owned())).or_insert_with_key(|place| {
            self.unsaved.iter_mut().for_each(|unsaved| _ = unsaved.insert(place.clone()));
            to_json(value)
        });
    }

    /// The entry that is there, or else `value`, which is added.
    pub(super) fn get_or_append(
        &mut self,
        kind: Kind,
        key: &str,
        value: impl FnOnce() -> Value,
    ) -> Value {
        self.get(kind, key).unwrap_or_else(|| {
            let value = value();
            self.append(kind, key, &value);
            value
        })
    }

    pub(super) fn replace(&mut self, kind: Kind, key: &str, value: &Value) {
        self.entries.remove(&(kind, key.to_owned()));
        self.append(kind, key, value);
    }

    pub(super) fn has_unsaved(&self) -> bool {
        self.unsaved.as_ref().is_some_and(|unsaved| !unsaved.is_empty())
    }

    pub(super) fn take_unsaved(&mut self) -> Vec<Written> {
        let places = self.unsaved.as_mut().map(std::mem::take).into_iter().flatten();
        places.map(|place| (place.0, place.1.clone(), self.entries[&place].clone())).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Tells this call from every other, in all its rounds.
    pub(crate) fn call_id(&mut self, runtime: &dyn Runtime) -> Value {
        self.get_or_append(Kind::Call, "id", || runtime.random_id().into())
    }

    fn wire_keys(&self) -> BTreeSet<String> {
        let questions =
            self.entries.range((Kind::Question, String::new())..(Kind::Answer, String::new()));
        questions.filter_map(|(_, key)| serde_json::from_str(key.get()).ok()).collect()
    }

    /// The key on the wire of the question with this digest: the author's `key`, with a counter if
    /// another question has had it. So an answer can only ever reach the question that it was for.
    pub(super) fn wire_key(&mut self, digest: &str, key: &str) -> String {
        if let Some(Value::String(known)) = self.get(Kind::Question, digest) {
            return known;
        }
        let (taken, mut fresh, mut counter) = (self.wire_keys(), key.to_owned(), 1);
        while taken.contains(fresh.as_str()) {
            counter += 1;
            fresh = format!("{key}#{counter}");
        }
        self.append(Kind::Question, digest, &fresh.as_str().into());
        fresh
    }

    /// The key on the wire of the question with this digest, and its answer.
    pub(super) fn answer(&self, digest: &str) -> Option<(String, Value)> {
        let key = self.get(Kind::Question, digest)?.as_str()?.to_owned();
        self.get(Kind::Answer, &key).map(|answer| (key, answer))
    }

    /// Keeps the answers to questions that were asked, ignores the rest, and returns whether any
    /// was new.
    pub(crate) fn record_answers<'a>(
        &mut self,
        answers: impl Iterator<Item = (&'a String, &'a Value)>,
    ) -> bool {
        let before = self.entries.len();
        let asked = self.wire_keys();
        for (key, answer) in answers.filter(|(key, _)| asked.contains(key.as_str())) {
            self.append(Kind::Answer, key, answer);
        }
        self.entries.len() > before
    }
}

impl Serialize for Journal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.entries.iter().map(|((kind, key), value)| (kind, key, value)))
    }
}

impl<'de> Deserialize<'de> for Journal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<Entry>::deserialize(deserializer).map(Self::from_iter)
    }
}
