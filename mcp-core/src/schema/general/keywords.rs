//! Where in a schema other schemas are. Any keyword that is not named here may hold one, or a list.

/// Keywords whose keys are names, which may look like keywords.
pub(super) const MAPS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// Keywords that hold values and no schemas.
pub(super) const VALUES: [&str; 5] = ["const", "default", "enum", "example", "examples"];
