//! The files of a new project: those of `examples/starter`, and over them those of a platform's example.

use std::collections::BTreeMap;

use clap::ValueEnum;

pub const MANIFEST: &str = "Cargo.toml";
const README: &str = "README.md";
const GITIGNORE: &str = "/.dev.vars\n/.env*\n/.vercel\n/.wrangler\n/build\n/dist\n/target\n";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Platform {
    /// AWS Lambda, with DynamoDB and SQS
    Lambda,
    /// Cloudflare Workers, with Durable Objects
    Workers,
    /// A Vercel function, with PostgreSQL
    Vercel,
    /// A container image, with PostgreSQL
    Container,
}

struct Example {
    /// What its files call the project.
    name: &'static str,
    files: &'static [(&'static str, &'static str)],
}

/// `build.rs` says where the examples are.
macro_rules! example {
    ($name:literal in $folder:literal: $($file:literal)*) => {
        Example {
            name: $name,
            files: &[
                (MANIFEST, include_str!(concat!(env!("EXAMPLES"), $folder, "/", env!("EXAMPLE_MANIFEST")))),
                (README, include_str!(concat!(env!("EXAMPLES"), $folder, "/README.md"))),
                $(($file, include_str!(concat!(env!("EXAMPLES"), $folder, "/", $file)))),*
            ],
        }
    };
}

const STARTER: Example = example!("starter" in "starter": "src/main.rs" "src/tools.rs");

impl Platform {
    fn example(self) -> Example {
        match self {
            Self::Lambda => example!("on-lambda" in "lambda": "src/main.rs" "template.yaml"),
            Self::Workers => example!("on-workers" in "workers":
                ".cargo/config.toml" "skills/start-over/SKILL.md" "src/lib.rs" "wrangler.toml"),
            Self::Vercel => example!("on-vercel" in "vercel": "api/mcp.rs" "vercel.json"),
            Self::Container => {
                example!("in-container" in "container": ".dockerignore" "Dockerfile")
            }
        }
    }
}

pub fn files(platform: Option<Platform>, name: &str) -> BTreeMap<&'static str, String> {
    let mut files = BTreeMap::from([(".gitignore", GITIGNORE.to_owned())]);
    for example in [STARTER].into_iter().chain(platform.map(Platform::example)) {
        for &(file, text) in example.files {
            let text = with_own_tools(file, text).replace(example.name, name);
            match files.get_mut(file) {
                Some(readme) if file == README => readme.extend(["\n", &text]),
                _ => _ = files.insert(file, text),
            }
        }
    }
    files
}

/// A platform's example has the starter's files by their paths. A project has them itself.
fn with_own_tools(file: &str, text: &str) -> String {
    let text = text.replace("../starter/", "");
    if !file.starts_with("src/") {
        return text;
    }
    text.split_inclusive('\n').filter(|line| !line.starts_with("#[path = ")).collect()
}
