use super::*;

#[test]
fn search_prints_the_best_tools_and_fails_for_a_server_that_is_down() {
    let home = home_with(json!({"new": {"url": *URL}}));
    let table =
        home.run(&["search", "book", "a", "trip", "--limit", "1", "--config", "list"]).stdout();
    assert_eq!(table, "new/book\t{}\tBook a trip\n");
    assert_eq!(run(&["search", "lift off", "--json"]).json()["tools"][0]["name"], "launch");
    run(&["search", " "]).failed(2, "the query is empty");

    let home = home_with(json!({"new": {"url": *URL}, "down": {"command": "false"}}));
    let partial = home.run(&["search", "lanch", "--json", "--config", "list"]);
    partial.failed(3, "down: ");
    assert_eq!(
        [&partial.json()["tools"][0]["name"], &partial.json()["unavailable"][0]["server"]],
        ["new/launch", "down"]
    );
}

#[test]
#[cfg(feature = "embeddings")]
fn a_model_that_cannot_be_downloaded_is_told_of_and_the_search_goes_on() {
    let (home, hub) = (Home::with(&[]), URL.replace("/mcp", ""));
    let mut search =
        home.command(&["search", "launch", "--embeddings", "nobody/nothing", "--url", &URL]);
    let ran = Ran(search
        .env("HF_ENDPOINT", hub)
        .env("HF_HUB_CACHE", home.0.path())
        .env_remove("HF_TOKEN")
        .output()
        .unwrap());
    assert!(ran.stdout().starts_with("launch\t"));
    ran.failed(0, "by words alone");
    ran.failed(0, "nobody/nothing");
}

#[test]
#[cfg(feature = "embeddings")]
fn a_tilde_or_a_variable_in_the_models_cache_is_expanded() {
    let model = "hf/hub/models--toys--tiny";
    let home = Home::with(&[
        (&format!("{model}/refs/main"), "c0ffee".into()),
        (&format!("{model}/snapshots/c0ffee/config.json"), r#"{"model_type": "cached"}"#.into()),
    ]);
    let caches = [
        ("HF_HOME", "~/hf"),
        ("HF_HUB_CACHE", "$HOME/hf/hub"),
        ("HUGGINGFACE_HUB_CACHE", "~/hf/hub"),
    ];
    for (variable, value) in caches {
        let mut search =
            home.command(&["search", "launch", "--embeddings", "toys/tiny", "--url", &URL]);
        for (other, _) in caches {
            search.env_remove(other);
        }
        search.env(variable, value).env("HF_HUB_OFFLINE", "1");
        Ran(search.output().unwrap()).failed(0, "model_type `cached`");
    }
}

#[test]
#[cfg(not(feature = "embeddings"))]
fn a_model_in_a_build_without_them_names_the_feature() {
    for command in [&["search", "launch"][..], &["gateway"]] {
        let words = [command, &["--embeddings", "toys/tiny", "--url", &URL]].concat();
        Ran(Home::with(&[]).command(&words).output().unwrap()).failed(2, "--features embeddings");
    }
}

#[test]
fn cost_sets_the_catalog_beside_the_gateway() {
    let cost = both_eras().run(&["cost", "--json", "--config", "list"]).json();
    let tokens = |size: &Value| size["tokens"].as_u64().unwrap();
    assert_eq!([&cost["catalog"]["tools"], &cost["gateway"]["tools"]], [16, 8]);
    assert_eq!(tokens(&cost["catalog"]), tokens(&cost["servers"][0]) + tokens(&cost["servers"][1]));
    assert!((200..600).contains(&tokens(&cost["gateway"])), "{cost}");
}

#[tokio::test(flavor = "multi_thread")]
async fn all_the_gateways_definitions_with_their_annotations_are_under_600_tokens() {
    let home = both_eras();
    let tools = host(&home, Era::Modern, &[]).await.tools().all().await.unwrap().items;
    let tokenizer = tiktoken_rs::o200k_base_singleton();
    let tokens = tokenizer.encode_ordinary(&json!(tools).to_string()).len();
    assert!(tools.len() == 8 && tokens < 600, "{tokens} tokens");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_of_either_era_without_elicitation_writes_through_call_destructive_tool() {
    let tool = mcpbelt_server::Tool::new("drop_table", "Drop a table", async || "Dropped.");
    let home = home_with(json!({"db": serve(Server::new("db", "1.0.0").tool(tool)).await}));
    for era in [Era::Modern, Era::Legacy] {
        let host = Client::builder().era(era).connect(on_stdio(&home, &[])).await.unwrap();
        let way = search(&host, "drop").await["tools"][0]["callWith"].take();
        let through = |way| host.call_tool(way, json!({"name": "db/drop_table"}));
        for other in ["call_read_only_tool", "call_tool"] {
            let refusal = through(other).await.unwrap();
            assert!(refusal.failed() && refusal.text().contains("call_destructive_tool"));
        }
        assert_eq!(through(way.as_str().unwrap()).await.unwrap().text(), "Dropped.");
    }
}
