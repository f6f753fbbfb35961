//! `completion/complete`: suggestions for an argument that is being typed.

use std::collections::BTreeMap;

use crate::ResultMeta;

/// The most values that one completion may hold.
pub const MAX_COMPLETIONS: usize = 100;

tagged! {
    /// The prompt or resource template whose argument is being typed.
    pub enum Reference by "type" {
        /// A prompt.
        "ref/prompt" => Prompt(PromptReference),
        /// A resource template.
        "ref/resource" => Resource(ResourceReference),
    }
}

impl Reference {
    /// The prompt of this name.
    pub fn prompt(name: impl Into<String>) -> Self {
        Self::Prompt(PromptReference::new(name))
    }

    /// The resource template with this URI template.
    pub fn resource(uri_template: impl Into<String>) -> Self {
        Self::Resource(ResourceReference::new(uri_template))
    }
}

object! {
    /// Names a prompt.
    pub struct PromptReference {
        required {
            /// Its name.
            name: String,
        }
        optional {
            /// The name for people.
            title: String,
        }
    }

    /// Names a resource template.
    pub struct ResourceReference {
        required {
            /// Its URI template.
            uri: String,
        }
    }

    /// The parameters of `completion/complete`.
    pub struct CompleteParams {
        required {
            /// What the argument belongs to.
            reference as "ref": Reference,
            /// The argument being typed.
            argument: CompletionArgument,
        }
        optional {
            /// The arguments already filled in.
            context: CompletionContext,
        }
    }

    /// An argument that is being typed.
    pub struct CompletionArgument {
        required {
            /// Its name.
            name: String,
            /// What has been typed so far.
            value: String,
        }
    }

    /// What else is known when an argument is completed.
    #[derive(Default)]
    pub struct CompletionContext {
        optional {
            /// The arguments already filled in.
            arguments: BTreeMap<String, String>,
        }
    }

    /// The result of `completion/complete`.
    pub struct CompleteResult {
        required {
            /// The suggestions.
            completion: Completion,
        }
        optional {
            /// The result's metadata.
            meta as "_meta": ResultMeta,
        }
    }

    /// Suggestions, best first.
    pub struct Completion {
        required {
            /// At most [`MAX_COMPLETIONS`] values.
            values: Vec<String>,
        }
        optional {
            /// How many there are in all.
            total: u64,
            /// There are more than `values` holds.
            has_more: bool,
        }
    }
}
