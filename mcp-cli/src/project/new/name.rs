//! The names that Cargo refuses for a program, and those that would fail later.

use super::template::Platform;

const KEYWORDS: &str = "Self abstract as async await become box break const continue crate do dyn \
    else enum extern false final fn for gen if impl in let loop macro match mod move mut override \
    priv pub ref return self static struct super trait true try type typeof unsafe unsized use \
    virtual where while yield";

const BUILT_IN: &str = "alloc core proc-macro proc_macro std test";

/// A program's file would lie beside these folders.
const BUILD_FOLDERS: &str = "build deps examples incremental";

const DEVICES: &str = "aux con nul prn com1 com2 com3 com4 com5 com6 com7 com8 com9 \
    lpt1 lpt2 lpt3 lpt4 lpt5 lpt6 lpt7 lpt8 lpt9";

/// That of a label in a host's name, as which platforms use it.
const MAX_CHARS: usize = 63;

pub fn check(name: &str, platform: Option<Platform>) -> Result<(), String> {
    let is_among = |words: &str, name: &str| words.split_whitespace().any(|word| word == name);
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || it == '-' || it == '_';
    if let Some(other) = name.chars().find(|&it| !is_allowed(it)) {
        return Err(format!("it has {other:?}. Use ASCII letters, digits, `-` and `_`"));
    }
    let refusals = [
        (
            !name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_'),
            "it has to begin with a letter",
        ),
        (name.len() > MAX_CHARS, "it is longer than 63 characters"),
        (is_among(KEYWORDS, name), "it is a keyword of Rust"),
        (is_among(BUILT_IN, name), "it is one of Rust's own libraries"),
        (is_among(BUILD_FOLDERS, name), "Cargo has a build folder of that name"),
        (is_among(DEVICES, &name.to_ascii_lowercase()), "Windows can have no file of that name"),
        (
            platform == Some(Platform::Workers) && name != name.to_ascii_lowercase(),
            "a Worker's name is in lower case",
        ),
    ];
    refusals.iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, why)| Err((*why).into()))
}
