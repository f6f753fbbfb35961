//! The corner cases of the server, by subject.
//!
//! The manual is in the repository's `docs/`, with the guides, the commands and the settings. A link to
//! it, or to another crate's pages, leads here.

/// The pages are also read in the repository. The first definition of a link counts, so `links.txt`
/// replaces their paths with modules.
macro_rules! pages {
    ($($name:ident),*) => {$(
        #[doc = include_str!("../reference/links.txt")]
        #[doc = include_str!(concat!("../reference/", stringify!($name), ".md"))]
        pub mod $name {}
    )*};
}

pages!(
    apps, cards, events, handlers, lambda, legacy, memory, serving, skills, stores, tasks, tokens,
    vercel, workers
);
