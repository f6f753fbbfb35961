//! `new`, `dev` and `pack`, with the real Cargo.

mod dev;
mod new;
mod pack;
mod peers;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::fixture::*;

/// Cargo and rustup would look for their own files in the scratch home.
fn toolchain() -> [(&'static str, OsString); 3] {
    let home = std::env::home_dir().unwrap_or_default();
    let folder = |name, usual| (name, std::env::var_os(name).unwrap_or(home.join(usual).into()));
    [
        folder("CARGO_HOME", ".cargo"),
        folder("RUSTUP_HOME", ".rustup"),
        ("CARGO", env!("CARGO").into()),
    ]
}

/// The command in the home's `folder`, where it builds.
fn in_project(home: &Home, folder: &str, arguments: &[&str]) -> Command {
    let mut command = home.process(arguments);
    command
        .current_dir(home.0.path().join(folder))
        .envs(toolchain())
        .env_remove("CARGO_TARGET_DIR");
    command
}

/// A program that compiles in a moment, and is the server at `url`.
fn stand_in(url: &str) -> String {
    format!(
        r#"use std::os::unix::process::CommandExt;
        fn main() {{
            eprint!(include_str!("../banner.txt"));
            panic!("{{}}", std::process::Command::new({MCPBELT:?}).args(["bridge", "--url", {url:?}]).exec());
        }}"#
    )
}

/// A home with that as the project `app`. `package` is more of its manifest.
fn with_stand_in(url: &str, package: &str) -> Home {
    let manifest = format!("[workspace]\n[package]\nname = 'app'\nedition = '2024'\n{package}");
    let banner = ("app/banner.txt", "The first banner.\n".into());
    Home::with(&[("app/Cargo.toml", manifest), ("app/src/main.rs", stand_in(url)), banner])
}
