//! `mcpbelt new` holds the examples. A package cannot reach outside its folder, nor hold a second
//! `Cargo.toml`, so it gets them through the links in `templates/`. A checkout needs no links.

use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let here = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").expect("Cargo sets it"));
    let is_checkout = here.join("../examples/starter/Cargo.toml").exists();
    let (examples, manifest) = if is_checkout {
        ("../../../../examples/", "Cargo.toml")
    } else {
        ("../../../templates/", "manifest.toml")
    };
    // From `src/project/new/`, where they are included.
    println!("cargo::rustc-env=EXAMPLES={examples}");
    println!("cargo::rustc-env=EXAMPLE_MANIFEST={manifest}");
}
