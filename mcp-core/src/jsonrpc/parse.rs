//! Reading a message. A good one is scanned once; only a bad one is read again, to say why.

use std::fmt;

use serde::de::{Error as _, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::map::Entry;
use serde_path_to_error::{Path, Segment};

use super::meta::IncomingMeta;
use super::{ErrorCode, Message, Request, RequestId, Response, RpcError};
use crate::json::keep_null;
use crate::read::{FromJson, Key};
use crate::{JsonObject, Notification, ShapeError, excerpt, reserved};

/// Why some bytes are not a message.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Rejection {
    /// The message's id, where it could be read.
    pub id: Option<RequestId>,
    /// Whether the sender seems to be waiting for a response. On a shared pipe nothing else may be
    /// answered: two peers that each complain about the other's complaints never stop.
    pub expects_response: bool,
    /// What to tell the sender.
    pub error: Box<RpcError>,
}

impl Rejection {
    /// Rejects a message of which `start` is the beginning, or the whole.
    pub fn new(start: &[u8], error: RpcError) -> Self {
        let mut head = Head::default();
        // The bytes are known to be bad. Whatever was seen before the fault is enough.
        let _ = serde_json::Deserializer::from_slice(start).deserialize_map(&mut head);
        Self {
            expects_response: head.has_method && !head.ids.is_empty(),
            id: <[_; 1]>::try_from(head.ids).ok().and_then(|[id]| id),
            error: Box::new(error),
        }
    }

    fn anonymous(expects_response: bool, error: RpcError) -> Self {
        Self { id: None, expects_response, error: Box::new(error) }
    }
}

impl Message {
    /// Reads one message.
    ///
    /// Batches are refused, as this revision has none. So is a repeated key in the envelope or in
    /// `params`, since a proxy and a server might each believe a different one.
    pub fn parse(bytes: &[u8]) -> Result<Self, Rejection> {
        // Windows shells put a byte-order mark before what they pipe.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        // Left alone, serde would also fill the envelope's fields from an array.
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(diagnose(bytes));
        }
        reserved::rule_out(bytes).map_err(|error| {
            if !error.is_data() {
                return unreadable(bytes, &error);
            }
            let advice = format!("The key `{}` is reserved. Use another.", reserved::KEY);
            Rejection::new(bytes, RpcError::invalid_request(advice))
        })?;
        // Checked once for the whole, UTF-8 is not checked again for each string.
        let text = str::from_utf8(bytes).map_err(|error| not_json(&error))?;
        let envelope: Envelope = serde_json::from_str(text).map_err(|_| diagnose(bytes))?;
        envelope.into_message().map_err(|error| Rejection::new(bytes, error))
    }

    pub(crate) fn from_object(message: JsonObject) -> Option<Self> {
        let envelope: Envelope = serde_json::from_value(message.into()).ok()?;
        envelope.into_message().ok()
    }

    /// `false` only for an envelope that can be read, and has no key twice in itself or in `params`.
    pub(crate) fn may_repeat_key(json: &[u8]) -> bool {
        reserved::rule_out(json).is_err()
            || serde_json::from_slice::<Envelope<IgnoredAny>>(json).is_err()
    }
}

/// For JSON that is ill-formed, or that serde_json will not hold: too deep, or with a huge number.
fn unreadable(bytes: &[u8], error: &serde_json::Error) -> Rejection {
    if let Err(error) = serde_json::from_slice::<IgnoredAny>(bytes) {
        return not_json(&error);
    }
    let reason = match error.to_string() {
        reason if reason.starts_with("recursion") => "it is nested too deeply".into(),
        reason => reason,
    };
    let message = format!("The JSON cannot be read: {reason}");
    Rejection::new(bytes, RpcError::new(ErrorCode::PARSE_ERROR, message))
}

fn not_json(error: &impl fmt::Display) -> Rejection {
    let message = format!("The message is not valid JSON: {error}");
    Rejection::anonymous(false, RpcError::new(ErrorCode::PARSE_ERROR, message))
}

fn diagnose(bytes: &[u8]) -> Rejection {
    if let Err(error) = serde_json::from_slice::<IgnoredAny>(bytes) {
        return not_json(&error);
    }
    match bytes.trim_ascii_start() {
        [b'{', ..] => {}
        [b'[', rest @ ..] => {
            let advice = "Batches are not supported. Send each request as a message of its own.";
            let error = RpcError::invalid_request(advice);
            return Rejection::anonymous(
                Rejection::new(rest, error.clone()).expects_response,
                error,
            );
        }
        _ => {
            let error = RpcError::invalid_request("A message must be a JSON object.");
            return Rejection::anonymous(false, error);
        }
    }
    let mut json = serde_json::Deserializer::from_slice(bytes);
    let error = match serde_path_to_error::deserialize::<_, Envelope>(&mut json) {
        Ok(_) => RpcError::invalid_request("The message could not be read."),
        Err(error) if !error.inner().is_data() => return unreadable(bytes, error.inner()),
        Err(error) if is_in_params(error.path()) => {
            RpcError::invalid_params(format!("Invalid params: {}", ShapeError::at_path(error)))
        }
        Err(error) => RpcError::invalid_request(format!("Invalid request: {}", error.inner())),
    };
    Rejection::new(bytes, error)
}

fn is_in_params(path: &Path) -> bool {
    matches!(path.iter().next(), Some(Segment::Map { key }) if key == "params")
}

#[derive(Deserialize)]
struct Envelope<Meta = IncomingMeta> {
    jsonrpc: Option<Value>,
    #[serde(default, deserialize_with = "keep_null")]
    id: Option<Value>,
    method: Option<Value>,
    params: Option<Params<Meta>>,
    result: Option<Value>,
    error: Option<Value>,
}

impl Envelope {
    fn into_message(self) -> Result<Message, RpcError> {
        let invalid =
            |problem: &str| RpcError::invalid_request(format!("Invalid request: {problem}"));
        let read_id = |id| {
            RequestId::from_value(id).ok_or_else(|| invalid(&format!("`id` {}", RequestId::RULE)))
        };
        if self.jsonrpc.is_none_or(|version| version != "2.0") {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        match (self.method, self.result, self.error) {
            (Some(Value::String(method)), None, None) => {
                let Params { meta, mut fields } = self.params.unwrap_or_default();
                if let Some(id) = self.id {
                    let (id, meta) = (read_id(id)?, meta.map(|it| it.0).unwrap_or_default());
                    return Ok(Message::Request(Request { id, method, meta, params: fields }));
                }
                if let Some(IncomingMeta(meta)) = meta {
                    fields.insert("_meta".into(), serde_json::json!(meta));
                }
                Notification::from_parts(method, fields)
                    .map(Message::Notification)
                    .map_err(|error| RpcError::invalid_params(format!("Invalid params: {error}")))
            }
            (None, Some(Value::Object(result)), None) => {
                let id = read_id(self.id.unwrap_or_default())?;
                Ok(Message::Response(Response { id: Some(id), result: Ok(result) }))
            }
            (None, None, Some(error)) => {
                let id = self.id.filter(|id| !id.is_null()).map(read_id).transpose()?;
                let error = RpcError::from_json(error)
                    .map_err(|why| invalid(&format!("`error`: {}", ShapeError::from(why))))?;
                Ok(Message::Response(Response { id, result: Err(error) }))
            }
            (Some(_), None, None) => Err(invalid("`method` must be a string")),
            (None, Some(_), None) => Err(invalid("`result` must be an object")),
            _ => Err(invalid("a message has exactly one of `method`, `result` and `error`")),
        }
    }
}

/// `params`, with `_meta` read straight into its type.
struct Params<Meta> {
    meta: Option<Meta>,
    fields: JsonObject,
}

impl<Meta> Default for Params<Meta> {
    fn default() -> Self {
        Self { meta: None, fields: JsonObject::new() }
    }
}

impl<'de, Meta: Deserialize<'de>> Deserialize<'de> for Params<Meta> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de, Meta: Deserialize<'de>> Visitor<'de> for Params<Meta> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    /// PHP writes an empty object as `[]`.
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        match items.next_element::<IgnoredAny>()? {
            Some(_) => Err(A::Error::invalid_type(Unexpected::Seq, &self)),
            None => Ok(self),
        }
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let repeated =
            |key: &str| A::Error::custom(format!("duplicate field `{}`", excerpt(key, 60)));
        let mut seen_meta = false;
        while let Some(Key(key)) = map.next_key()? {
            if key == "_meta" {
                if std::mem::replace(&mut seen_meta, true) {
                    return Err(A::Error::duplicate_field("_meta"));
                }
                self.meta = map.next_value()?;
                continue;
            }
            match self.fields.entry(key) {
                Entry::Vacant(field) => field.insert(map.next_value()?),
                Entry::Occupied(field) => return Err(repeated(field.key())),
            };
        }
        Ok(self)
    }
}

/// What could be seen of a bad message before its fault.
#[derive(Default)]
struct Head {
    /// `None` for one that is not a valid id.
    ids: Vec<Option<RequestId>>,
    has_method: bool,
}

impl<'de> Visitor<'de> for &mut Head {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.has_method |= key == "method";
            if key == "id" && self.ids.len() < 2 {
                self.ids.push(map.next_value::<AnyId>()?.0);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// Whatever stands where an id should. It is never read as a `Value`, which is not safe yet.
struct AnyId(Option<RequestId>);

impl<'de> Deserialize<'de> for AnyId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Scalar {
            Unsigned(u64),
            Signed(i64),
            Text(String),
            Other(IgnoredAny),
        }
        Ok(Self(RequestId::from_value(match Scalar::deserialize(deserializer)? {
            Scalar::Unsigned(id) => id.into(),
            Scalar::Signed(id) => id.into(),
            Scalar::Text(id) => id.into(),
            Scalar::Other(_) => Value::Null,
        })))
    }
}
