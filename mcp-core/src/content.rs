//! Content: the text, media and resources that tools and prompts return.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::read::FromJson;
use crate::shape::{Shape, Shaped};
use crate::{JsonObject, Resource, ResourceContents};

tagged! {
    /// One block of a tool's result or of a prompt's message.
    pub enum Content by "type" {
        /// Text.
        "text" => Text(TextContent),
        /// A picture.
        "image" => Image(MediaContent),
        /// A sound.
        "audio" => Audio(MediaContent),
        /// A resource that the client may read.
        "resource_link" => ResourceLink(Resource),
        /// A resource with its contents.
        "resource" => Resource(EmbeddedResource),
    }
}

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(TextContent::new(text))
    }

    /// A picture, from its bytes.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Image(MediaContent::new(Base64::encode(bytes), mime_type))
    }

    /// A sound, from its bytes.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Audio(MediaContent::new(Base64::encode(bytes), mime_type))
    }

    /// A resource with its contents.
    pub fn resource(contents: impl Into<ResourceContents>) -> Self {
        Self::Resource(EmbeddedResource::new(contents))
    }

    /// The text, if this is a block of text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(block) => Some(&block.text),
            _ => None,
        }
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

object! {
    /// A block of text.
    pub struct TextContent {
        required {
            /// The text.
            #[mend(shape(Shape::Prose))]
            text: String,
        }
        optional {
            /// Hints on how to use it.
            annotations: Annotations,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// A picture or a sound.
    pub struct MediaContent {
        required {
            /// Its bytes.
            data: Base64,
            /// Its format, such as `image/png`.
            mime_type: String,
        }
        optional {
            /// Hints on how to use it.
            annotations: Annotations,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// A resource's contents, carried inside a result.
    pub struct EmbeddedResource {
        required {
            /// The contents.
            resource: ResourceContents,
        }
        optional {
            /// Hints on how to use it.
            annotations: Annotations,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// Hints on how a client should use content.
    #[derive(Default)]
    pub struct Annotations {
        optional {
            /// Who it is meant for.
            audience: Vec<Role>,
            /// How much it matters, from 0 to 1.
            priority: f64,
            /// When it last changed, in ISO 8601.
            last_modified: String,
        }
    }

    /// A picture that stands for a server, a tool, a prompt or a resource.
    pub struct Icon {
        required {
            /// An `https:` or `data:` URI.
            src: String,
        }
        optional {
            /// Its format.
            mime_type: String,
            /// The sizes that it suits, such as `48x48` or `any`.
            sizes: Vec<String>,
            /// The background that it suits: `light` or `dark`.
            theme: String,
        }
    }
}

/// A party to a conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// The person.
    User,
    /// The model.
    Assistant,
}

impl FromJson for Role {}

impl Shaped for Role {
    const SHAPE: Shape = Shape::Role;
}

/// Bytes as they travel. They are decoded only on request, so a gateway passes them on for free.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Base64(String);

impl Base64 {
    /// Encodes bytes.
    pub fn encode(bytes: impl AsRef<[u8]>) -> Self {
        Self(BASE64_STANDARD.encode(bytes))
    }

    /// The bytes, or `None` if the peer did not send valid Base64.
    pub fn decode(&self) -> Option<Vec<u8>> {
        base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT.decode(&self.0).ok()
    }

    /// The encoded text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromJson for Base64 {}

impl Shaped for Base64 {
    const SHAPE: Shape = Shape::Exact(serde_json::Value::is_string);
}
