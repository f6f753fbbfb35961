//! What each side says it can do.

use crate::{ElicitParams, InputRequest, JsonObject};

object! {
    /// What a client can do. It travels with every request.
    #[derive(Default)]
    pub struct ClientCapabilities {
        optional {
            /// It can put questions to its user.
            elicitation: ElicitationCapability,
            /// It can ask its model. Deprecated.
            sampling: SamplingCapability,
            /// It can list its roots. Deprecated.
            roots: JsonObject,
            /// The settings of each extension that it supports, by identifier.
            extensions: JsonObject,
            /// Capabilities outside the specification.
            experimental: JsonObject,
        }
    }

    /// The kinds of question that a client can show. With neither, it shows forms.
    #[derive(Default)]
    pub struct ElicitationCapability {
        optional {
            /// It shows forms.
            form: JsonObject,
            /// It sends its user to a URL.
            url: JsonObject,
        }
    }

    /// What a client's sampling can do beyond plain messages.
    #[derive(Default)]
    pub struct SamplingCapability {
        optional {
            /// It honours `includeContext`.
            context: JsonObject,
            /// It honours `tools` and `toolChoice`.
            tools: JsonObject,
        }
    }

    /// What a server offers.
    #[derive(Default)]
    pub struct ServerCapabilities {
        optional {
            /// It has tools.
            tools: ListCapability,
            /// It has prompts.
            prompts: ListCapability,
            /// It has resources.
            resources: ResourcesCapability,
            /// It completes arguments.
            completions: JsonObject,
            /// It sends log messages. Deprecated.
            logging: JsonObject,
            /// The settings of each extension that it supports, by identifier.
            extensions: JsonObject,
            /// Capabilities outside the specification.
            experimental: JsonObject,
        }
    }

    /// How a server offers tools or prompts.
    #[derive(Default)]
    pub struct ListCapability {
        optional {
            /// It announces changes to the list.
            list_changed: bool,
        }
    }

    /// How a server offers resources.
    #[derive(Default)]
    pub struct ResourcesCapability {
        optional {
            /// It announces changes to the list.
            list_changed: bool,
            /// It announces changes to single resources.
            subscribe: bool,
        }
    }
}

impl ClientCapabilities {
    /// The capability that `request` needs and this client lacks, if any.
    pub fn missing_for(&self, request: &InputRequest) -> Option<Self> {
        let yes = JsonObject::new;
        match request {
            InputRequest::Elicit(request) => {
                let has = self.elicitation.as_ref();
                let (supported, needed) = match request.params {
                    ElicitParams::Form(_) => (
                        has.is_some_and(|has| has.form.is_some() || has.url.is_none()),
                        ElicitationCapability::new().form(yes()),
                    ),
                    ElicitParams::Url(_) => (
                        has.is_some_and(|has| has.url.is_some()),
                        ElicitationCapability::new().url(yes()),
                    ),
                };
                (!supported).then(|| Self::new().elicitation(needed))
            }
            InputRequest::Sample(request) => {
                let params = &request.params;
                let has = self.sampling.clone().unwrap_or_default();
                let uses_tools = params.tools.is_some() || params.tool_choice.is_some();
                let uses_context = params.include_context.as_ref().is_some_and(|of| of != "none");
                let mut needed = SamplingCapability::new();
                needed.tools = (uses_tools && has.tools.is_none()).then(yes);
                needed.context = (uses_context && has.context.is_none()).then(yes);
                (self.sampling.is_none() || needed != SamplingCapability::new())
                    .then(|| Self::new().sampling(needed))
            }
            InputRequest::Roots(_) => self.roots.is_none().then(|| Self::new().roots(yes())),
            InputRequest::Other(_) => None,
        }
    }
}
