//! `pack`.

use std::io::Read;

use super::*;

pub const PACKAGE: &str = "description = 'Keeps notes'\nauthors = ['Ada <ada@example.com>']\n\
    license = 'MIT'\nrepository = 'https://github.com/ada/notes.git'";

pub fn pack(home: &Home, options: &[&str]) -> Ran {
    Ran(in_project(home, "app", &["pack", "--json"]).args(options).output().unwrap())
}

fn entry(home: &Home) -> Value {
    serde_json::from_str(&home.read("app/dist/server.json").unwrap()).unwrap()
}

#[test]
fn the_entry_names_the_bundle_by_its_release_and_its_digest() {
    let home = with_stand_in(&URL, PACKAGE);
    let options = ["--secret", "NOTES_KEY", "--remote", "https://notes.example.com/mcp"];
    let made = pack(&home, &options).json();
    let file = Path::new(made["bundle"].as_str().unwrap());
    let bytes = std::fs::read(home.0.path().join("app").join(file)).unwrap();
    let digest = mcpbelt_client::protocol::skill_digest(&bytes);
    let name = file.file_name().unwrap().display();
    assert_eq!(
        entry(&home),
        json!({
            "$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
            "name": "io.github.ada/fixture",
            "description": "Keeps notes",
            "version": "1.0.0",
            "repository": {"url": "https://github.com/ada/notes", "source": "github"},
            "packages": [{
                "registryType": "mcpb",
                "identifier": format!("https://github.com/ada/notes/releases/download/v1.0.0/{name}"),
                "fileSha256": digest.strip_prefix("sha256:"),
                "transport": {"type": "stdio"},
                "environmentVariables": [{"name": "NOTES_KEY", "isRequired": true, "isSecret": true}],
            }],
            "remotes": [{"type": "streamable-http", "url": "https://notes.example.com/mcp"}],
        })
    );

    let (mut bundle, mut manifest) =
        (zip::ZipArchive::new(std::io::Cursor::new(bytes)).unwrap(), String::new());
    bundle.by_name("manifest.json").unwrap().read_to_string(&mut manifest).unwrap();
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    assert_eq!(manifest["author"], json!({"name": "Ada"}));
    assert_eq!(
        manifest["server"]["mcp_config"]["env"],
        json!({"NOTES_KEY": "${user_config.NOTES_KEY}"})
    );
    assert_eq!(bundle.by_name("server/fixture").unwrap().unix_mode().unwrap() & 0o777, 0o755);

    let again = pack(&home, &[&["target/release/app"], &options[..]].concat()).json();
    assert_eq!(again["sha256"], made["sha256"], "the same program gives the same bundle");
}

#[test]
fn what_the_registry_would_refuse_is_refused_or_made_to_fit() {
    let home = with_stand_in(&URL, "");
    let on_github = ["--repository", "https://www.github.com/ada/notes/tree/main/server"];
    for (options, why) in [
        (&[][..], "Set `repository`"),
        (&["--bundle-only"], "needs an author"),
        (&["--repository", "https://example.com/ada/notes"], "GitHub and GitLab alone"),
        (&["--secret", "KEY=value"], "without a value"),
        (&on_github, "needs a description"),
        (&["--repository", "https://gitlab.com/ada/notes", "--description", "x"], "give --name"),
        (
            &[on_github[0], on_github[1], "--description", "x", "--name", "notes"],
            "com.example/notes",
        ),
    ] {
        pack(&home, options).failed(2, why);
        assert!(!home.0.path().join("app/dist").exists(), "{why}");
    }
    pack(&home, &[on_github[0], on_github[1], "--description", &"é".repeat(101)])
        .failed(0, "is cut");
    let entry = entry(&home);
    assert_eq!(entry["description"].as_str().unwrap().chars().count(), 100);
    assert_eq!(entry["repository"]["url"], "https://github.com/ada/notes");
}
