//! Names for things: digests and random ids.

use data_encoding::HEXLOWER;

/// SHA-256 of a value's JSON, in hex.
#[cfg(any(feature = "oauth", feature = "skills"))]
pub(crate) fn digest(value: &impl serde::Serialize) -> String {
    use sha2::{Digest, Sha256};
    let json = serde_json::to_vec(value).expect("what is digested has string keys");
    HEXLOWER.encode(&Sha256::digest(json))
}

/// The same for what later releases compare: neither the order of a type's fields nor serde_json's
/// `preserve_order` changes it.
#[cfg(feature = "toolbox")]
pub(crate) fn stable_digest(value: &impl serde::Serialize) -> String {
    let mut value = serde_json::json!(value);
    value.sort_all_objects();
    digest(&value)
}

pub(crate) fn random_id() -> String {
    HEXLOWER.encode(&random::<16>())
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
