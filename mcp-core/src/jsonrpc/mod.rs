//! The JSON-RPC envelope around every message.

mod batch;
mod error;
mod id;
mod meta;
mod parse;

pub use batch::split_batch;
pub use error::{ErrorCode, RpcError};
pub use id::RequestId;
pub use parse::Rejection;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::{JsonObject, Notification, RequestMeta};

/// Any message, from either side. Read one with [`Message::parse`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Message {
    /// A message that expects a response.
    Request(Request),
    /// A message that does not.
    Notification(Notification),
    /// The answer to a request.
    Response(Response),
}

/// A request. [`from_object`](crate::from_object) reads `params` as the type of its method.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    /// Ties the response to the request.
    pub id: RequestId,
    /// What is asked for, such as `tools/call`.
    pub method: String,
    /// `params._meta`. It is large, and a request is moved often.
    pub meta: Box<RequestMeta>,
    /// The rest of `params`.
    pub params: JsonObject,
}

impl Serialize for Request {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Params<'a> {
            #[serde(flatten)]
            fields: &'a JsonObject,
            #[serde(skip_serializing_if = "Option::is_none")]
            _meta: Option<&'a RequestMeta>,
        }

        // Only in the legacy era can it be empty.
        let meta = Some(&*self.meta).filter(|meta| **meta != RequestMeta::default());

        let mut message = serializer.serialize_map(Some(4))?;
        message.serialize_entry("jsonrpc", "2.0")?;
        message.serialize_entry("id", &self.id)?;
        message.serialize_entry("method", &self.method)?;
        message.serialize_entry("params", &Params { fields: &self.params, _meta: meta })?;
        message.end()
    }
}

/// A response. [`Outcome`](crate::Outcome) reads its result.
#[derive(Debug, Clone, PartialEq)]
pub struct Response {
    /// The request's id. Only an error about a request whose id could not be read has none.
    pub id: Option<RequestId>,
    /// The result or the error.
    pub result: Result<JsonObject, RpcError>,
}

impl Serialize for Response {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut message = serializer.serialize_map(None)?;
        message.serialize_entry("jsonrpc", "2.0")?;
        if let Some(id) = &self.id {
            message.serialize_entry("id", id)?;
        }
        match &self.result {
            Ok(result) => message.serialize_entry("result", result)?,
            Err(error) => message.serialize_entry("error", error)?,
        }
        message.end()
    }
}
