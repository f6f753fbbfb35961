//! Reading the wire types out of JSON values.
//!
//! serde's derive would compile each type's reader again for every format and in every crate that
//! reads it, which came to a fifth of a server. Here a type has one reader, which is not generic.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::{fmt, iter};

use serde::de::{DeserializeOwned, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Error, Number, Value};

use crate::{JsonObject, ShapeError};

/// No more, since a type may be many times the size of a value that turns out not to be one.
const PREALLOCATED_ITEMS: usize = 1024;

/// A type that takes a value apart, and moves its parts. Scalars leave that to serde.
pub(crate) trait FromJson: DeserializeOwned {
    fn from_json(value: Value) -> Result<Self, ReadError> {
        Ok(Self::deserialize(value)?)
    }

    /// What a required field is if it is left out.
    fn absent() -> Option<Self> {
        None
    }
}

impl FromJson for bool {}
impl FromJson for f64 {}
impl FromJson for i64 {}
impl FromJson for u64 {}
impl FromJson for Number {}
impl FromJson for String {}

impl FromJson for Value {
    fn from_json(value: Value) -> Result<Self, ReadError> {
        Ok(value)
    }
}

impl FromJson for JsonObject {
    fn from_json(value: Value) -> Result<Self, ReadError> {
        match value {
            Value::Object(object) => Ok(object),
            other => Err(wrong_type(&other, "an object")),
        }
    }
}

impl<T: FromJson> FromJson for Vec<T> {
    fn from_json(value: Value) -> Result<Self, ReadError> {
        let Value::Array(items) = value else { return Err(wrong_type(&value, "a sequence")) };
        let mut all = Self::with_capacity(items.len().min(PREALLOCATED_ITEMS));
        for item in items {
            all.push(T::from_json(item).map_err(|error| error.at_index(all.len()))?);
        }
        Ok(all)
    }
}

impl<T: FromJson> FromJson for BTreeMap<String, T> {
    fn from_json(value: Value) -> Result<Self, ReadError> {
        let mut all = Self::new();
        for (key, value) in JsonObject::from_json(value)? {
            let value = T::from_json(value).map_err(|error| error.under_key(&key))?;
            all.insert(key, value);
        }
        Ok(all)
    }
}

impl<T: FromJson> FromJson for Option<T> {
    fn from_json(value: Value) -> Result<Self, ReadError> {
        if value.is_null() { Ok(None) } else { T::from_json(value).map(Some) }
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

impl<T: FromJson> FromJson for Box<T> {
    fn from_json(value: Value) -> Result<Self, ReadError> {
        T::from_json(value).map(Self::new)
    }
}

/// As [`from_object`](crate::from_object), which has to build each part again.
pub(crate) fn read_object<T: FromJson>(object: JsonObject) -> Result<T, ShapeError> {
    Ok(T::from_json(Value::Object(object))?)
}

/// The members of an object, as they come.
pub(crate) type Members<'m, 'key> = &'m mut dyn Iterator<Item = (Cow<'key, str>, Value)>;

/// A type that is read from an object, member by member.
pub(crate) trait Record: Sized {
    fn from_members(members: Members) -> Result<Self, ReadError>;
}

/// Why a value cannot be read, and where in it.
pub(crate) struct ReadError {
    path: String,
    problem: Error,
}

impl ReadError {
    fn under_key(self, key: &str) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        Self { path: format!("{key}{dot}{}", self.path), ..self }
    }

    fn at_index(self, index: usize) -> Self {
        self.under_key(&format!("[{index}]"))
    }

    pub(crate) fn for_serde<E: serde::de::Error>(self) -> E {
        E::custom(ShapeError::from(self))
    }
}

impl From<Error> for ReadError {
    fn from(problem: Error) -> Self {
        Self { path: String::new(), problem }
    }
}

impl From<ReadError> for ShapeError {
    fn from(ReadError { path, problem }: ReadError) -> Self {
        Self::at(&path, &problem)
    }
}

fn wrong_type(value: &Value, expected: &str) -> ReadError {
    use serde::de::Unexpected;
    let number;
    let found = match value {
        Value::Null => Unexpected::Unit,
        Value::Bool(flag) => Unexpected::Bool(*flag),
        Value::Number(it) => {
            number = format!("number `{it}`");
            it.as_i64().map_or(Unexpected::Other(&number), Unexpected::Signed)
        }
        Value::String(text) => Unexpected::Str(text),
        Value::Array(_) => Unexpected::Seq,
        Value::Object(_) => Unexpected::Map,
    };
    Error::invalid_type(found, &expected).into()
}

pub(crate) fn members(
    value: Value,
) -> Result<impl Iterator<Item = (Cow<'static, str>, Value)>, ReadError> {
    Ok(JsonObject::from_json(value)?.into_iter().map(|(key, value)| (key.into(), value)))
}

/// Reads one member into its place.
#[inline(never)]
pub(crate) fn fill<T: FromJson>(
    place: &mut Option<T>,
    key: &'static str,
    value: Value,
) -> Result<(), ReadError> {
    if place.is_some() {
        return Err(Error::duplicate_field(key).into());
    }
    *place = Some(T::from_json(value).map_err(|error| error.under_key(key))?);
    Ok(())
}

pub(crate) fn missing(key: &'static str) -> ReadError {
    Error::missing_field(key).into()
}

/// For a `Deserialize` that builds no tree of the object itself.
pub(crate) struct RecordVisitor<T>(pub(crate) PhantomData<T>);

impl<'de, T: Record> Visitor<'de> for RecordVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        let mut failure = None;
        let record = T::from_members(&mut entries(map, &mut failure));
        failure.map_or_else(|| record.map_err(ReadError::for_serde), Err)
    }
}

/// They end early at a `failure`.
fn entries<'de, A: MapAccess<'de>>(
    mut map: A,
    failure: &mut Option<A::Error>,
) -> impl Iterator<Item = (Cow<'de, str>, Value)> {
    iter::from_fn(move || {
        let (Key(key), value) = map.next_entry().map_err(|error| *failure = Some(error)).ok()??;
        Some((key, value))
    })
}

/// A key that is not copied, unless it has escapes.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Key<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

/// `Deserialize` for a union, which has to see all of a value before it can choose.
pub(crate) fn deserialize_whole<'de, T: FromJson, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    T::from_json(Value::deserialize(deserializer)?).map_err(ReadError::for_serde)
}
