//! Sampling: questions for the client's model. Deprecated by revision 2026-07-28.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::read::{self, FromJson, ReadError};
use crate::shape::{Shape, Shaped};
use crate::{Content, JsonObject, MediaContent, Role, TextContent, Tool};

object! {
    /// A question for the model.
    #[deprecated = "revision 2026-07-28 deprecates sampling: call a model's API directly"]
    pub struct CreateMessageRequest {
        required {
            /// What is asked.
            params: CreateMessageParams,
        }
    }

    /// A conversation for the model to continue.
    #[deprecated = "revision 2026-07-28 deprecates sampling: call a model's API directly"]
    pub struct CreateMessageParams {
        required {
            /// The conversation so far.
            messages: Vec<SamplingMessage>,
            /// The most tokens to produce.
            max_tokens: i64,
        }
        optional {
            /// The system prompt, which the client may change or drop.
            system_prompt: String,
            /// What sort of model is wanted.
            model_preferences: ModelPreferences,
            /// Whose context to add: `none`, `thisServer` or `allServers`.
            include_context: String,
            /// The sampling temperature.
            temperature: f64,
            /// Texts at which to stop.
            stop_sequences: Vec<String>,
            /// Passed on to the model's provider.
            metadata: JsonObject,
            /// Tools that the model may use.
            tools: Vec<Tool>,
            /// Whether it has to use one.
            tool_choice: ToolChoice,
        }
    }

    /// What the model said.
    #[deprecated = "revision 2026-07-28 deprecates sampling: call a model's API directly"]
    pub struct CreateMessageResult {
        required {
            /// Who says it.
            role: Role,
            /// What is said.
            content: SamplingBlocks,
            /// The model's name.
            model: String,
        }
        optional {
            /// Why it stopped, such as `endTurn`, `stopSequence`, `maxTokens` or `toolUse`.
            stop_reason: String,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// One message of a conversation with the model.
    pub struct SamplingMessage {
        required {
            /// Who says it.
            role: Role,
            /// What is said.
            content: SamplingBlocks,
        }
        optional {
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// The model's wish to call a tool.
    pub struct ToolUse {
        required {
            /// Ties the result to this call.
            id: String,
            /// The tool's name.
            name: String,
            /// Its arguments.
            input: JsonObject,
        }
        optional {
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// The result of a [`ToolUse`].
    pub struct ToolUseResult {
        required {
            /// The call's id.
            tool_use_id: String,
            /// The result for the model.
            content: Vec<Content>,
        }
        optional {
            /// The result for a program.
            structured_content or null: Value,
            /// The tool failed.
            is_error: bool,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// Whether the model has to use a tool.
    #[derive(Default)]
    pub struct ToolChoice {
        optional {
            /// `auto`, `required` or `none`.
            mode: String,
        }
    }

    /// What sort of model is wanted. Each priority runs from 0 to 1.
    #[derive(Default)]
    pub struct ModelPreferences {
        optional {
            /// Models that would do, best first.
            hints: Vec<ModelHint>,
            /// How much a low price matters.
            cost_priority: f64,
            /// How much speed matters.
            speed_priority: f64,
            /// How much ability matters.
            intelligence_priority: f64,
        }
    }

    /// A model that would do.
    #[derive(Default)]
    pub struct ModelHint {
        optional {
            /// Part of its name.
            name: String,
        }
    }
}

tagged! {
    /// One block of a message to or from the model.
    pub enum SamplingContent by "type" {
        /// Text.
        "text" => Text(TextContent),
        /// A picture.
        "image" => Image(MediaContent),
        /// A sound.
        "audio" => Audio(MediaContent),
        /// A call of a tool.
        "tool_use" => ToolUse(ToolUse),
        /// The result of a call.
        "tool_result" => ToolResult(ToolUseResult),
    }
}

/// The content of a message, which the wire writes as one block or as an array.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum SamplingBlocks {
    /// One block.
    One(Box<SamplingContent>),
    /// An array of blocks.
    Many(Vec<SamplingContent>),
}

impl SamplingBlocks {
    /// The blocks, however they were written.
    pub fn as_slice(&self) -> &[SamplingContent] {
        match self {
            Self::One(block) => std::slice::from_ref(block),
            Self::Many(blocks) => blocks,
        }
    }

    /// The blocks of text, joined.
    pub fn text(&self) -> String {
        let texts = self.as_slice().iter().filter_map(|block| match block {
            SamplingContent::Text(block) => Some(block.text.as_str()),
            _ => None,
        });
        texts.collect()
    }
}

impl<T: Into<String>> From<T> for SamplingBlocks {
    fn from(text: T) -> Self {
        Self::One(Box::new(SamplingContent::Text(TextContent::new(text))))
    }
}

impl<'de> Deserialize<'de> for SamplingBlocks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read::deserialize_whole(deserializer)
    }
}

impl Shaped for SamplingBlocks {
    const SHAPE: Shape = Shape::Union(|it| {
        if it.is_array() { Vec::<SamplingContent>::SHAPE } else { SamplingContent::SHAPE }
    });
}

impl FromJson for SamplingBlocks {
    fn from_json(value: Value) -> Result<Self, ReadError> {
        if value.is_array() {
            FromJson::from_json(value).map(Self::Many)
        } else {
            FromJson::from_json(value).map(Self::One)
        }
    }
}
