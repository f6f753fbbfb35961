//! What `hello` costs to build and to ship: as a user's own project, with Cargo's default profile
//! and an empty cache of builds, beside rmcp's server.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::server::Cost;

pub fn run() -> Result<()> {
    let (root, scratch) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), tempfile::tempdir()?);
    println!(
        "| Over HTTP | Crates | Cold build, CPU s | After an edit | Stripped, MB |\n|---|---|---|---|---|"
    );
    measure("rmcp", &root.join("bench/peers"), "rmcp-server")?;

    let project = scratch.path();
    fs::create_dir(project.join("src"))?;
    fs::copy(root.join("examples/src/bin/hello.rs"), project.join("src/main.rs"))?;
    for (name, features) in
        [("`hello`", "[\"default\"]"), ("The same with `http` alone", "[\"http\"]")]
    {
        let manifest = format!(
            r#"package = {{ name = "hello", edition = "2024" }}
            [dependencies]
            mcpbelt-server = {{ path = {:?}, default-features = false, features = {features} }}
            schemars = "1"
            serde = {{ version = "1", features = ["derive"] }}
            tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}"#,
            root.join("mcp-server"),
        );
        fs::write(project.join("Cargo.toml"), manifest)?;
        fs::copy(root.join("Cargo.lock"), project.join("Cargo.lock"))?;
        measure(name, project, "hello")?;
    }
    Ok(())
}

fn measure(name: &str, project: &Path, binary: &str) -> Result<()> {
    let target = tempfile::tempdir()?;
    let tree = ["tree", "--edges=normal,build", "--prefix=none", "--no-dedupe"];
    let tree = String::from_utf8(
        Command::new(env!("CARGO")).args(tree).current_dir(project).output()?.stdout,
    )?;
    let crates = HashSet::<_>::from_iter(tree.lines().skip(1)).len();
    let build = |options: &[&str]| {
        let cost = Cost::of(env!("CARGO"), |it| {
            it.args(["rustc", "--release", "--quiet", "--bin", binary, "--"]).args(options);
            it.current_dir(project).env("CARGO_TARGET_DIR", target.path())
        });
        cost.map(|cost| cost.cpu_seconds)
    };
    // Another option for the last crate has it compiled again, as an edit does.
    let (cold, after_edit) = (build(&[])?, build(&["--cfg=edited"])?);
    let program = target.path().join("release").join(binary);
    ensure!(Command::new("strip").arg(&program).status()?.success(), "cannot strip {binary}");
    let megabytes = program.metadata()?.len() as f64 / 1e6;
    println!("| {name} | {crates} | {cold:.0} | {after_edit:.1} | {megabytes:.1} |");
    Ok(())
}
