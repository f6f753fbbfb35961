//! Tools: their definitions, `tools/list` and `tools/call`.

use serde_json::Value;

use crate::shape::{Presence, Shape};
use crate::{CacheScope, Content, Icon, JsonObject, ResultMeta, ShapeError, Ttl};

object! {
    /// A tool's definition.
    pub struct Tool {
        required {
            /// The name by which it is called.
            name: String,
            /// The JSON Schema of its arguments, whose `type` is `object`.
            #[mend(shape(Shape::Schema))]
            input_schema: JsonObject,
        }
        optional {
            /// The name for people.
            title: String,
            /// What it does, for the model.
            description: String,
            /// The JSON Schema of its `structuredContent`.
            #[mend(shape(Shape::OutputSchema))]
            output_schema: JsonObject,
            /// Hints on its behaviour, to be trusted no more than the server.
            annotations: ToolAnnotations,
            /// Pictures of it.
            icons: Vec<Icon>,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// Hints on a tool's behaviour.
    #[derive(Default)]
    pub struct ToolAnnotations {
        optional {
            /// The name for people.
            title: String,
            /// It changes nothing. Absent means false.
            read_only_hint: bool,
            /// It may overwrite or delete. Absent means true.
            destructive_hint: bool,
            /// A repeated call has no further effect. Absent means false.
            idempotent_hint: bool,
            /// It reaches things outside the server, such as the web. Absent means true.
            open_world_hint: bool,
        }
    }

    /// The parameters of `tools/list`.
    #[derive(Default)]
    pub struct ListToolsParams {
        optional {
            /// The `nextCursor` of the page before.
            cursor: String,
        }
    }

    /// One page of tools.
    pub struct ListToolsResult {
        required {
            /// The tools.
            tools: Vec<Tool>,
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

    /// The parameters of `tools/call`.
    pub struct CallToolParams {
        required {
            /// The tool's name.
            name: String,
        }
        optional {
            /// Its arguments.
            arguments: JsonObject,
            /// The answers to the last round's `inputRequests`, by key.
            input_responses: JsonObject,
            /// The last round's `requestState`, unchanged.
            request_state: String,
        }
    }

    /// What a tool returned.
    #[derive(Default)]
    pub struct CallToolResult {
        required {
            /// The result for a model or a person.
            #[mend(presence(Presence::OrEmptyList))]
            content: Vec<Content>,
        }
        optional {
            /// The result for a program. It may be any JSON value, `null` included.
            structured_content or null: Value,
            /// The tool failed, and `content` says why.
            is_error: bool,
            /// The result's metadata.
            meta as "_meta": ResultMeta,
        }
    }
}

impl Tool {
    /// Whether it says that it changes nothing, and does not also say that it is destructive.
    pub fn is_read_only(&self) -> bool {
        let says_so = self.annotations.as_ref().is_some_and(|it| it.read_only_hint == Some(true));
        says_so && !self.is_destructive()
    }

    /// Whether it may overwrite or delete. By the specification's defaults, a tool that does not
    /// say is destructive unless it is read-only.
    pub fn is_destructive(&self) -> bool {
        let Some(hints) = &self.annotations else { return true };
        hints.destructive_hint.unwrap_or(hints.read_only_hint != Some(true))
    }
}

impl CallToolResult {
    #[doc(hidden)]
    pub fn read_object(result: JsonObject) -> Result<Self, ShapeError> {
        crate::read::read_object(result)
    }

    /// A failure that the model can read and act on.
    pub fn error(message: impl Into<String>) -> Self {
        Self::new([Content::text(message)]).is_error(true)
    }

    /// Whether the tool reported a failure.
    pub fn failed(&self) -> bool {
        self.is_error == Some(true)
    }

    /// The blocks of text, one after another on their own lines.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
    }
}
