//! The Skills extension: a folder of instructions, whose entry has a digest of every file.

#[cfg(feature = "skills")]
pub(crate) mod frontmatter;
#[cfg(feature = "skills")]
mod pitfalls;
#[cfg(feature = "skills")]
pub(crate) mod rules;

#[cfg(feature = "skills")]
pub use frontmatter::parse_frontmatter;
#[cfg(feature = "skills")]
pub use rules::{InvalidSkill, skill_digest};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::read::FromJson;
use crate::shape::{Shape, Shaped};
use crate::{CacheScope, JsonObject, Resource, ResultMeta, ServerCapabilities, Ttl, from_value};

/// The extension's identifier, among a server's capabilities.
pub const SKILLS_EXTENSION: &str = "io.modelcontextprotocol/skills";

/// The file at a skill's root.
pub const SKILL_FILE: &str = "SKILL.md";

/// The most files that a skill may have.
pub const MAX_SKILL_FILES: usize = 512;

/// The most bytes that a skill's files may have together.
pub const MAX_SKILL_BYTES: u64 = 16 * 1024 * 1024;

/// The `mimeType` of a resource that is a directory.
pub const DIRECTORY_MIME_TYPE: &str = "inode/directory";

object! {
    /// A skill's entry. It is all that a user approves, and all that its files are checked against.
    pub struct Skill {
        required {
            /// The URI of its `SKILL.md`. With its server, this is what tells it from others.
            uri: String,
            /// The whole YAML header of that file.
            frontmatter: JsonObject,
            /// Its files.
            resources: Manifest,
        }
        optional {
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// One file of a skill.
    pub struct SkillFile {
        required {
            /// The URI by which it is read.
            uri: String,
            /// `sha256:`, and that of its bytes in small hex digits.
            digest: String,
            /// How many bytes it has.
            size: u64,
        }
    }

    /// The parameters of `skills/list`.
    #[derive(Default)]
    pub struct ListSkillsParams {
        optional {
            /// The `nextCursor` of the page before.
            cursor: String,
        }
    }

    /// One page of skills. A server may have more than it lists.
    pub struct ListSkillsResult {
        required {
            /// The entries.
            skills: Vec<Skill>,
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

    /// The parameters of `skills/get`.
    pub struct GetSkillParams {
        required {
            /// The URI of the skill's `SKILL.md`.
            uri: String,
        }
    }

    /// The result of `skills/get`.
    pub struct GetSkillResult {
        required {
            /// The entry.
            skill: Skill,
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

    /// The parameters of `resources/directory/read`.
    pub struct ReadDirectoryParams {
        required {
            /// The directory, with no slash at its end.
            uri: String,
        }
        optional {
            /// The `nextCursor` of the page before.
            cursor: String,
        }
    }

    /// One page of what is directly in a directory.
    pub struct ReadDirectoryResult {
        required {
            /// Its files and directories.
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
}

/// What an entry says of a skill's files.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Manifest {
    /// Every file, `SKILL.md` among them.
    Files(Vec<SkillFile>),
    /// They are made when they are read, so nothing can vouch for them.
    Dynamic,
}

impl Serialize for Manifest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Files(files) => files.serialize(serializer),
            Self::Dynamic => serializer.serialize_str("dynamic"),
        }
    }
}

impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            files @ Value::Array(_) => from_value(files).map(Self::Files).map_err(D::Error::custom),
            word if word == "dynamic" => Ok(Self::Dynamic),
            _ => Err(D::Error::custom(r#"expected a list of files, or "dynamic""#)),
        }
    }
}

impl Skill {
    /// The `name` in its header. Two skills may have the same.
    pub fn name(&self) -> &str {
        self.frontmatter.get("name").and_then(Value::as_str).unwrap_or_default()
    }

    /// The `description` in its header.
    pub fn description(&self) -> &str {
        self.frontmatter.get("description").and_then(Value::as_str).unwrap_or_default()
    }

    /// The URI of its directory.
    pub fn root(&self) -> &str {
        self.uri.rsplit_once('/').map_or(&self.uri, |(root, _)| root)
    }

    /// What tells it from its server's other skills, shorter than its URI: `acme/billing/refunds`.
    pub fn path(&self) -> &str {
        self.root().strip_prefix("skill://").unwrap_or(self.root())
    }
}

impl ServerCapabilities {
    /// Whether the server declares the Skills extension.
    pub fn has_skills(&self) -> bool {
        self.extensions.as_ref().is_some_and(|all| all.contains_key(SKILLS_EXTENSION))
    }
}

/// It is never mended, since approvals and digests are of its files as they are listed.
impl FromJson for Manifest {}

impl Shaped for Manifest {
    const SHAPE: Shape = Shape::Any;
}
