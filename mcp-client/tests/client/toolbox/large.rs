//! Catalogs that are large, or keep changing.

use futures_util::StreamExt;
use mcpbelt_client::search::{Index, Model};
use mcpbelt_client::suggest;

use super::*;
use crate::search::toy::Toy;

const WORDS: [&str; 14] = [
    "car",
    "rain",
    "weather",
    "song",
    "music",
    "list",
    "listen",
    "listing",
    "chart",
    "flowchart",
    "repository",
    "repo",
    "subscription",
    "invoices",
];

/// The same for the same number. `only` is a word that no other generation has.
fn tool(name: usize, number: usize, only: &str) -> Tool {
    let word = |at: usize| WORDS[(number * (2 * at + 1) + at * at + number / 7) % WORDS.len()];
    let words = Vec::from_iter((0..2 + number % 5).map(word)).join(" ");
    echoing(
        &format!("{}_{name}", WORDS[name % 14]),
        &format!("{words}. {only}"),
        json!({}),
        &Log::default(),
    )
}

fn server(first: usize) -> Server {
    (0..20).fold(Server::new("s", "1"), |server, at| server.tool(tool(at, first + at, "")))
}

async fn assert_ranks_as_a_whole_index(catalog: &Catalog, model: Option<&Model>) {
    let entries = catalog.tools().await;
    let tools = Vec::from_iter(entries.iter().map(|it| (it.server(), it.tool())));
    let whole = match model {
        Some(model) => Index::with_model(&tools, model).await.unwrap(),
        None => Index::new(&tools),
    };
    let others = [
        "automobile rain",
        "flow chart",
        "subscripton",
        "b/car_0",
        "zebra",
        "zebar",
        "giraffes",
        "okapi list",
    ];
    for query in WORDS.iter().chain(&others) {
        let found = catalog.search(query, 1000, |_| true).await;
        let expected = whole.search(query, 1000, |_| true).into_iter().map(|at| entries[at].name());
        assert_eq!(found.warning, None);
        assert_eq!(
            Vec::from_iter(found.tools.iter().map(|it| it.name())),
            Vec::from_iter(expected),
            "{query}"
        );
    }
}

#[tokio::test]
async fn an_index_that_has_followed_changes_ranks_as_one_that_is_built_whole() {
    let toy = Toy::new();
    for model in [None, Some(Model::new(toy.folder()))] {
        let changing = Server::new("b", "1");
        let live = changing.live_tools();
        live.insert(tool(0, 0, ""));
        let [a, b, c] = [source("a", &server(0)), source("b", &changing), source("c", &server(33))];
        let builder =
            model.iter().fold(Catalog::builder(), |it, model| it.embeddings(model.clone()));
        let catalog = builder.start([a.clone(), b.clone(), c.clone()]);
        assert_ranks_as_a_whole_index(&catalog, model.as_ref()).await;
        for (round, only) in ["zebra", "giraffe", "okapi", "zebra"].into_iter().enumerate() {
            let mut changes = std::pin::pin!(catalog.changes());
            live.insert(tool(round / 2, 100 + round, only));
            changes.next().await;
            assert_ranks_as_a_whole_index(&catalog, model.as_ref()).await;
            // The toy model knows none of these words, and would outweigh them.
            if model.is_none() {
                let found = catalog.search(only, 5, |_| true).await.tools;
                assert_eq!(Vec::from_iter(found.iter().map(|it| it.server())), ["b"], "{only}");
            }
        }
        for sources in [vec![b.clone(), c.clone()], vec![c.clone()], vec![], vec![a, b, c]] {
            catalog.set(sources);
            assert_ranks_as_a_whole_index(&catalog, model.as_ref()).await;
        }
    }
}

#[test]
fn the_nearest_name_is_found_among_many_that_are_alike_or_long() {
    let mut names = Vec::from_iter((0..20_000).map(|n| format!("server{}/get_item_{n}", n / 100)));
    names.extend(["x".repeat(100_000), "git/create_branch".into()]);
    let names = Vec::from_iter(names.iter().map(String::as_str));
    for (typed, meant) in [
        ("server173/get_itme_17342", "server173/get_item_17342"),
        ("GIT/craete-branch", "git/create_branch"),
        ("branch", "git/create_branch"),
    ] {
        assert_eq!(suggest::nearest(typed, &names)[0], meant);
    }
    assert_eq!(suggest::nearest(&"y".repeat(1 << 20), &names), [""; 0]);
}

#[tokio::test]
async fn a_very_long_wrong_name_gets_a_short_answer() {
    let (toolbox, ..) = agreeable();
    let result = toolbox.call("describe_tools", json!({"names": ["order ".repeat(200_000)]})).await;
    assert!(result.text().len() < 500, "{}", result.text().len());
    fails(result, "shop/get_order");
}
