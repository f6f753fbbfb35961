//! Prompts: their definitions, `prompts/list` and `prompts/get`.

use std::collections::BTreeMap;

use crate::{CacheScope, Content, Icon, JsonObject, ResultMeta, Role, Ttl};

object! {
    /// A prompt's definition.
    pub struct Prompt {
        required {
            /// The name by which it is fetched.
            name: String,
        }
        optional {
            /// The name for people.
            title: String,
            /// What it is for.
            description: String,
            /// What it takes.
            arguments: Vec<PromptArgument>,
            /// Pictures of it.
            icons: Vec<Icon>,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// One argument of a prompt. Its value is always a string.
    pub struct PromptArgument {
        required {
            /// The name for programs.
            name: String,
        }
        optional {
            /// The name for people.
            title: String,
            /// What it means.
            description: String,
            /// It must be given.
            required: bool,
        }
    }

    /// One message of a prompt.
    pub struct PromptMessage {
        required {
            /// Who says it.
            role: Role,
            /// What is said.
            content: Content,
        }
    }

    /// The parameters of `prompts/list`.
    #[derive(Default)]
    pub struct ListPromptsParams {
        optional {
            /// The `nextCursor` of the page before.
            cursor: String,
        }
    }

    /// One page of prompts.
    pub struct ListPromptsResult {
        required {
            /// The prompts.
            prompts: Vec<Prompt>,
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

    /// The parameters of `prompts/get`.
    pub struct GetPromptParams {
        required {
            /// The prompt's name.
            name: String,
        }
        optional {
            /// Its arguments.
            arguments: BTreeMap<String, String>,
            /// The answers to the last round's `inputRequests`, by key.
            input_responses: JsonObject,
            /// The last round's `requestState`, unchanged.
            request_state: String,
        }
    }

    /// A prompt, filled in.
    pub struct GetPromptResult {
        required {
            /// Its messages.
            messages: Vec<PromptMessage>,
        }
        optional {
            /// What it is for.
            description: String,
            /// The result's metadata.
            meta as "_meta": ResultMeta,
        }
    }
}

impl PromptMessage {
    /// A message from the user.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::new(Role::User, content)
    }

    /// A message from the model.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self::new(Role::Assistant, content)
    }
}
