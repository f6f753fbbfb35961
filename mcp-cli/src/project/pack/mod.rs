//! `pack`: a built server as an MCP Bundle, and its `server.json` for the registry.

mod bundle;
mod entry;

use std::path::{Path, PathBuf};

use clap::Args;
use mcpbelt_client::protocol::{Implementation, ServerCapabilities, Tool};
use serde_json::json;

use self::entry::Repository;
use super::cargo::{Package, ProjectOptions};
use crate::failure::Failure;
use crate::files;
use crate::output::Output;
use crate::signals::interruptible;
use crate::target::Target;

#[derive(Args)]
pub struct Pack {
    /// The built server, which is started to ask for its name, version and tools [default: the
    /// project's, built for release]
    program: Option<PathBuf>,
    /// The folder to write into
    #[arg(long, value_name = "FOLDER", default_value = "dist")]
    out: PathBuf,
    /// The repository on GitHub or GitLab whose release will have the bundle [default: Cargo.toml's]
    #[arg(long, value_name = "URL")]
    repository: Option<String>,
    /// Its name in the registry, as com.example/notes [default on GitHub: io.github.OWNER/NAME]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    name: Option<String>,
    /// Also list this endpoint, at which it is deployed
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    /// Make no server.json, which needs a repository
    #[arg(long, conflicts_with_all = ["name", "remote"])]
    bundle_only: bool,
    /// [default: the server's own, or Cargo.toml's]
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// [default: Cargo.toml's first, or the repository's owner]
    #[arg(long, value_name = "NAME")]
    author: Option<String>,
    /// An environment variable that the host asks its user for
    #[arg(long = "env", value_name = "NAME", value_parser = variable)]
    variables: Vec<String>,
    /// The same for a secret, such as an API key. No value is ever packed
    #[arg(long = "secret", value_name = "NAME", value_parser = variable)]
    secrets: Vec<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// The server's own arguments
    #[arg(last = true, value_name = "ARGUMENT")]
    arguments: Vec<String>,
    #[command(flatten)]
    project: ProjectOptions,
}

fn variable(name: &str) -> Result<String, &'static str> {
    let is_name =
        !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    is_name.then(|| name.into()).ok_or("give a variable's name, without a value")
}

/// What both files say of the server.
struct Facts<'p> {
    info: Implementation,
    capabilities: ServerCapabilities,
    tools: Vec<Tool>,
    description: String,
    author: String,
    license: Option<&'p str>,
    repository: Option<&'p Repository>,
    arguments: &'p [String],
    /// Each with whether it is a secret.
    variables: Vec<(&'p str, bool)>,
}

impl Pack {
    pub async fn run(self) -> Result<(), Failure> {
        // A program that is given needs no project, and may have none.
        let project = match (self.project.find().await, &self.program) {
            (Err(failure), None) => return Err(failure),
            (project, None) => project.ok(),
            (project, Some(program)) => {
                project.ok().filter(|it| program.file_stem().is_some_and(|name| *name == *it.bin))
            }
        };
        let package = project.as_ref().map(|project| &project.package);
        let repository = self.repository(package)?;
        let author = self.author(package, repository.as_ref())?;
        let program = match (&self.program, &project) {
            (Some(program), _) => std::path::absolute(program).map_err(Failure::usage)?,
            (None, project) => {
                let project = project.as_ref().ok_or_else(|| Failure::usage("name a program"))?;
                let built = interruptible(project.build(&["--release"])).await?;
                built.map_err(|_| {
                    Failure::usage(format!("{} did not build", project.package.name))
                })?
            }
        };

        let (info, capabilities, tools) = interruptible(self.ask(&program)).await?;
        let description = self.description.clone().or_else(|| info.description.clone());
        let description = description.or_else(|| package?.description.clone());
        let description = description.filter(|it| !it.trim().is_empty()).ok_or_else(|| {
            Failure::usage("it needs a description: `description` in Cargo.toml, or --description")
        })?;
        let settings = self.variables.iter().map(|name| (name.as_str(), false));
        let facts = Facts {
            info,
            capabilities,
            tools,
            description: crate::output::one_line(&description),
            author,
            license: package.and_then(|package| package.license.as_deref()),
            repository: repository.as_ref(),
            arguments: &self.arguments,
            variables: settings.chain(self.secrets.iter().map(|name| (&**name, true))).collect(),
        };
        self.write(&facts, &program)
    }

    fn repository(&self, package: Option<&Package>) -> Result<Option<Repository>, Failure> {
        let url = self.repository.as_ref().or_else(|| package?.repository.as_ref());
        match url.map(|url| Repository::parse(url)) {
            found if self.bundle_only => Ok(found.and_then(Result::ok)),
            Some(found) => found.map(Some),
            None => Err(Failure::usage(
                "the registry takes a bundle from a release on GitHub or GitLab. Set `repository` in \
                 Cargo.toml, or give --repository or --bundle-only.",
            )),
        }
    }

    fn author(
        &self,
        package: Option<&Package>,
        repository: Option<&Repository>,
    ) -> Result<String, Failure> {
        // Cargo's may end in an address, which the author has not asked to publish here.
        let of_package = || Some(package?.authors.first()?.split('<').next()?.trim().to_owned());
        let author = self.author.clone().or_else(of_package);
        author.or_else(|| Some(repository?.owner.clone())).ok_or_else(|| {
            Failure::usage("a bundle needs an author: `authors` in Cargo.toml, or --author")
        })
    }

    async fn ask(
        &self,
        program: &Path,
    ) -> Result<(Implementation, ServerCapabilities, Vec<Tool>), Failure> {
        let target = Target::program(program.display().to_string(), program, &self.arguments);
        let target = target.without_workers();
        let asked = async {
            let client = target.connect(target.builder()).await?;
            let (info, offered) =
                (client.server_info().cloned(), client.server().capabilities.clone());
            let tools = match offered.tools {
                Some(_) => client.tools().all().await.map(|list| list.items),
                None => Ok(Vec::new()),
            };
            client.close().await;
            let info = info.ok_or_else(|| Failure::usage("it gives no name or version"))?;
            Ok((info, offered, tools.map_err(Failure::of_server)?))
        };
        asked.await.map_err(|failure| target.label_failure(failure))
    }

    /// Nothing is written unless both can be made.
    fn write(&self, facts: &Facts, program: &Path) -> Result<(), Failure> {
        let (file_name, bytes) = (bundle::file_name(&facts.info)?, bundle::make(facts, program)?);
        let digest = files::digest(&bytes);
        let entry = match facts.repository.filter(|_| !self.bundle_only) {
            Some(repository) => {
                let download = repository.download_url(&facts.info.version, &file_name);
                let listing =
                    entry::Listing { name: self.name.as_deref(), remote: self.remote.as_deref() };
                Some((entry::make(facts, repository, listing, &download, &digest)?, download))
            }
            None => None,
        };
        let (bundle, entry_file) = (self.out.join(file_name), self.out.join("server.json"));
        let write = |file: &Path, bytes: &[u8]| {
            std::fs::create_dir_all(&self.out)
                .and_then(|()| std::fs::write(file, bytes))
                .map_err(files::unwritable(file))
        };
        write(&bundle, &bytes)?;
        let mut made =
            json!({"bundle": bundle, "sha256": digest, "serverJson": null, "download": null});
        let mut fields = vec![("Bundle", bundle.display().to_string())];
        if let Some((entry, download)) = entry {
            write(&entry_file, format!("{entry:#}\n").as_bytes())?;
            (made["serverJson"], made["download"]) = (json!(entry_file), json!(download));
            fields.extend([("Entry", entry_file.display().to_string()), ("Upload to", download)]);
        }
        let output = Output::new(self.json);
        if output.json { output.document(&made) } else { output.fields(fields) }
    }
}
