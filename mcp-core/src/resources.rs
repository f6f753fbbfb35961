//! Resources and their templates: `resources/list`, `resources/templates/list`, `resources/read`.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::read::{self, FromJson, ReadError};
use crate::shape::{Presence, Shape, Shaped};
use crate::{Annotations, Base64, CacheScope, Icon, JsonObject, ResultMeta, Ttl};

object! {
    /// Something that a client can read.
    pub struct Resource {
        required {
            /// The URI by which it is read.
            uri: String,
            /// The name for programs.
            #[mend(presence(Presence::OrMember("uri")))]
            name: String,
        }
        optional {
            /// The name for people.
            title: String,
            /// What it holds.
            description: String,
            /// Its format.
            mime_type: String,
            /// Its size in bytes, before any encoding.
            size: u64,
            /// Hints on how to use it.
            annotations: Annotations,
            /// Pictures of it.
            icons: Vec<Icon>,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// A family of resources.
    pub struct ResourceTemplate {
        required {
            /// The RFC 6570 template of their URIs.
            uri_template: String,
            /// The name for programs.
            #[mend(presence(Presence::OrMember("uriTemplate")))]
            name: String,
        }
        optional {
            /// The name for people.
            title: String,
            /// What they hold.
            description: String,
            /// Their format, if all have the same.
            mime_type: String,
            /// Hints on how to use them.
            annotations: Annotations,
            /// Pictures of them.
            icons: Vec<Icon>,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// The contents of a resource that is text.
    pub struct TextContents {
        required {
            /// The resource's URI.
            #[mend(presence(Presence::OrText("")))]
            uri: String,
            /// The text.
            #[mend(shape(Shape::Prose))]
            text: String,
        }
        optional {
            /// Its format.
            mime_type: String,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// The contents of a resource that is not text.
    pub struct BlobContents {
        required {
            /// The resource's URI.
            #[mend(presence(Presence::OrText("")))]
            uri: String,
            /// The bytes.
            blob: Base64,
        }
        optional {
            /// Its format.
            mime_type: String,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// The parameters of `resources/list`.
    #[derive(Default)]
    pub struct ListResourcesParams {
        optional {
            /// The `nextCursor` of the page before.
            cursor: String,
        }
    }

    /// One page of resources.
    pub struct ListResourcesResult {
        required {
            /// The resources.
            resources: Vec<Resource>,
        }
        optional {
            /// Asks for the next page. Absent on the last.
            next_cursor: String,
            /// How long this stays fresh.
            ttl_ms: Ttl,
            /// Who may reuse this.
            cache_scope: CacheScope,
            /// The result's metadata.
            meta as "_meta": ResultMeta,
        }
    }

    /// The parameters of `resources/templates/list`.
    #[derive(Default)]
    pub struct ListResourceTemplatesParams {
        optional {
            /// The `nextCursor` of the page before.
            cursor: String,
        }
    }

    /// One page of resource templates.
    pub struct ListResourceTemplatesResult {
        required {
            /// The templates.
            resource_templates: Vec<ResourceTemplate>,
        }
        optional {
            /// Asks for the next page. Absent on the last.
            next_cursor: String,
            /// How long this stays fresh.
            ttl_ms: Ttl,
            /// Who may reuse this.
            cache_scope: CacheScope,
            /// The result's metadata.
            meta as "_meta": ResultMeta,
        }
    }

    /// The parameters of `resources/read`.
    pub struct ReadResourceParams {
        required {
            /// The resource's URI.
            uri: String,
        }
        optional {
            /// The answers to the last round's `inputRequests`, by key.
            input_responses: JsonObject,
            /// The last round's `requestState`, unchanged.
            request_state: String,
        }
    }

    /// What a resource holds.
    pub struct ReadResourceResult {
        required {
            /// Its contents. A folder, say, may have several.
            contents: Vec<ResourceContents>,
        }
        optional {
            /// How long this stays fresh.
            ttl_ms: Ttl,
            /// Who may reuse this.
            cache_scope: CacheScope,
            /// The result's metadata.
            meta as "_meta": ResultMeta,
        }
    }
}

/// The contents of a resource.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum ResourceContents {
    /// Text.
    Text(TextContents),
    /// Bytes.
    Blob(BlobContents),
}

impl From<TextContents> for ResourceContents {
    fn from(contents: TextContents) -> Self {
        Self::Text(contents)
    }
}

impl From<BlobContents> for ResourceContents {
    fn from(contents: BlobContents) -> Self {
        Self::Blob(contents)
    }
}

impl<'de> Deserialize<'de> for ResourceContents {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read::deserialize_whole(deserializer)
    }
}

impl Shaped for ResourceContents {
    const SHAPE: Shape =
        Shape::Union(
            |it| if it["blob"].is_null() { TextContents::SHAPE } else { BlobContents::SHAPE },
        );
}

impl FromJson for ResourceContents {
    fn from_json(value: Value) -> Result<Self, ReadError> {
        // The union has no tag: the key that holds the contents names the variant.
        let mut object = JsonObject::from_json(value)?;
        object.retain(|key, value| !(value.is_null() && (key == "text" || key == "blob")));
        if object.contains_key("blob") {
            FromJson::from_json(object.into()).map(Self::Blob)
        } else {
            FromJson::from_json(object.into()).map(Self::Text)
        }
    }
}
