//! The journal: what a call has done and been told so far.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::Runtime;

/// Rows of `(kind, key, value)` that are added and never changed, in no order that matters. So they
/// can be sealed into a request as they are, or be kept in a table one insert at a time.
#[derive(Default)]
pub(crate) struct Journal(BTreeMap<(Kind, String), Value>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    /// A fact about the whole call: its `id`.
    Call,
    /// A step's key, and its result.
    Step,
    /// A question's digest, and its key on the wire.
    Question,
    /// A question's key on the wire, and its answer.
    Answer,
}

impl Journal {
    pub(super) fn get(&self, kind: Kind, key: &str) -> Option<&Value> {
        self.0.get(&(kind, key.to_owned()))
    }

    /// The only way in. A row that is already there stays as it is.
    pub(super) fn append(
        &mut self,
        kind: Kind,
        key: &str,
        value: impl FnOnce() -> Value,
    ) -> &Value {
        self.0.entry((kind, key.to_owned())).or_insert_with(value)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Tells this call from every other, in all its rounds.
    pub(super) fn call_id(&mut self, runtime: &dyn Runtime) -> Value {
        self.append(Kind::Call, "id", || runtime.random_id().into()).clone()
    }

    fn wire_keys(&self) -> BTreeSet<&str> {
        let questions =
            self.0.range((Kind::Question, String::new())..(Kind::Answer, String::new()));
        questions.filter_map(|(_, key)| key.as_str()).collect()
    }

    /// The key on the wire of the question with this digest: the author's `key`, with a counter if
    /// another question has had it. So an answer can only ever reach the question that it was for.
    pub(super) fn wire_key(&mut self, digest: &str, key: &str) -> String {
        if let Some(Value::String(known)) = self.get(Kind::Question, digest) {
            return known.clone();
        }
        let (taken, mut fresh, mut counter) = (self.wire_keys(), key.to_owned(), 1);
        while taken.contains(fresh.as_str()) {
            counter += 1;
            fresh = format!("{key}#{counter}");
        }
        self.append(Kind::Question, digest, || fresh.clone().into());
        fresh
    }

    /// The answer to the question with this digest.
    pub(super) fn answer(&self, digest: &str) -> Option<&Value> {
        self.get(Kind::Answer, self.get(Kind::Question, digest)?.as_str()?)
    }

    /// Keeps the answers to questions that were asked, and ignores the rest.
    pub(crate) fn record_answers<'a>(
        &mut self,
        answers: impl Iterator<Item = (&'a String, &'a Value)>,
    ) {
        let asked = self.wire_keys();
        let answers: Vec<_> = answers.filter(|(key, _)| asked.contains(key.as_str())).collect();
        for (key, answer) in answers {
            self.append(Kind::Answer, key, || answer.clone());
        }
    }
}

impl Serialize for Journal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|((kind, key), value)| (kind, key, value)))
    }
}

impl<'de> Deserialize<'de> for Journal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let rows = Vec::<(Kind, String, Value)>::deserialize(deserializer)?;
        Ok(Self(rows.into_iter().map(|(kind, key, value)| ((kind, key), value)).collect()))
    }
}
