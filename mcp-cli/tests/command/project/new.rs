//! `new`.

use super::*;

fn files(folder: &Path) -> Vec<PathBuf> {
    let within = folder.read_dir().unwrap().map(|it| it.unwrap().path());
    let mut all =
        Vec::from_iter(within.flat_map(|it| if it.is_dir() { files(&it) } else { vec![it] }));
    all.sort();
    all
}

#[test]
fn a_project_has_every_file_of_its_examples_and_no_trace_of_their_place() {
    let examples = mcpbelt_conformance::manual::root().join("examples");
    for platform in ["lambda", "workers", "vercel", "container"] {
        let home = Home::with(&[]);
        home.run(&["new", "notes", "--for", platform, "--source", "git@example.com:a/b.git"])
            .stdout();
        for example in ["starter", platform].map(|name| examples.join(name)) {
            for file in files(&example) {
                let name = file.strip_prefix(&example).unwrap().to_str().unwrap();
                let text = home.read(&format!("notes/{name}")).expect(name);
                for trace in ["starter", "../../", &format!("on-{platform}"), "in-container"] {
                    assert!(!text.contains(trace), "{name} has {trace}");
                }
            }
        }
        let manifest = home.read("notes/Cargo.toml").unwrap();
        assert!(
            manifest.contains(r#"mcpbelt-server = { git = "ssh://git@example.com/a/b.git""#),
            "{manifest}"
        );
    }
}

#[test]
fn a_folder_that_has_files_is_left_as_it_is() {
    let home = Home::with(&[("notes/.hidden", "mine".into()), ("file", "mine".into())]);
    let before = files(home.0.path());
    home.run(&["new", "notes"]).failed(2, "notes has files in it already");
    home.run(&["new", "file"]).failed(2, "cannot use file");
    home.run(&["new", "other", "--source", "notes"]).failed(2, "neither a git URL nor a checkout");
    assert_eq!(files(home.0.path()), before);

    std::fs::create_dir(home.0.path().join("empty")).unwrap();
    home.run(&["new", "empty/"]).stdout();
    assert!(home.read("empty/src/main.rs").unwrap().contains(r#".deployment("empty")"#));
}

#[test]
fn what_cargo_refuses_as_a_name_is_refused_with_the_reason() {
    let refused_by_cargo = [
        ("1st", "begin with a letter"),
        ("my server", "it has ' '"),
        ("notes.rs", "it has '.'"),
        ("async", "keyword"),
        ("test", "Rust's own"),
        ("deps", "build folder"),
    ];
    for (name, _) in refused_by_cargo {
        let home = Home::with(&[]);
        let cargo = Command::new(env!("CARGO")).args(["new", name]).current_dir(&home.0).output();
        assert!(!cargo.unwrap().status.success(), "{name}");
    }
    let failing_later =
        [("Nul", "Windows"), ("serde", "depend on a crate"), ("mcpbelt_server", "depend on")];
    for (name, why) in refused_by_cargo.into_iter().chain(failing_later) {
        let home = Home::with(&[]);
        home.run(&["new", name]).failed(2, why);
        assert_eq!(home.0.path().read_dir().unwrap().count(), 0, "{name}");
    }
}
