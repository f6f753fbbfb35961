//! Search by words. `model` has search by meaning.

mod model;
pub mod toy;

use mcpbelt_client::protocol::{JsonObject, Tool};
use mcpbelt_client::search::Index;
use serde_json::{Value, json};

/// Tools from lines like `SERVER/TOOL description`.
struct Catalog(Vec<(String, Tool)>);

impl Catalog {
    fn of(lines: &[&str]) -> Self {
        let tools = lines.iter().map(|line| {
            let (name, description) = line.split_once(' ').unwrap_or((line, ""));
            let (server, name) = name.split_once('/').unwrap();
            (server.into(), Tool::new(name, JsonObject::new()).description(description))
        });
        Self(tools.collect())
    }

    fn with(mut self, tool: Value) -> Self {
        let server = tool["server"].as_str().unwrap().into();
        self.0.push((server, serde_json::from_value(tool).unwrap()));
        self
    }

    fn tools(&self) -> Vec<(&str, &Tool)> {
        self.0.iter().map(|(server, tool)| (server.as_str(), tool)).collect()
    }

    fn search(&self, query: &str) -> Vec<String> {
        self.search_in(&Index::new(&self.tools()), query)
    }

    fn search_in(&self, index: &Index, query: &str) -> Vec<String> {
        let found = index.search(query, 5, |_| true).into_iter().map(|position| &self.0[position]);
        found.map(|(server, tool)| format!("{server}/{}", tool.name)).collect()
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_word_counts_most_in_a_name_then_in_the_first_sentence_then_in_the_rest() {
    let catalog = Catalog::of(&[
        "shop/pay_bill Settles debts. See invoice",
        "shop/send_mail Posts invoice. See letters",
        "shop/get_invoice Fetches paper. See archive",
    ]);
    assert_eq!(catalog.search("invoice"), ["shop/get_invoice", "shop/send_mail", "shop/pay_bill"]);
}

#[test]
fn naming_the_server_chooses_between_like_tools() {
    let catalog = Catalog::of(&["gitlab/create_issue", "github/create_issue"]);
    assert_eq!(catalog.search("create an issue on GitHub")[0], "github/create_issue");
}

#[test]
fn titles_and_nested_parameters_are_searched() {
    let unit = json!({"anyOf": [{"enum": ["celsius", 7]}], "description": "Temperature scale"});
    let schema = json!({
        "properties": {"places": {"items": {"$ref": "#/$defs/place"}}},
        "$defs": {"place": {"properties": {"postCode": true, "unit": unit}}},
    });
    let catalog = Catalog::of(&["a/other"])
        .with(json!({"server": "a", "name": "x", "title": "Forecast", "inputSchema": schema}))
        .with(json!({"server": "a", "name": "y", "annotations": {"title": "Tides"}, "inputSchema": {}}));
    for query in ["forecast", "places", "post code", "celsius", "temperature"] {
        assert_eq!(catalog.search(query), ["a/x"], "{query}");
    }
    assert_eq!(catalog.search("tide"), ["a/y"]);
}

#[test]
fn identifiers_are_split_and_compounds_are_joined() {
    let catalog = Catalog::of(&["a/startHTTPServer", "a/shorten-URLs"]);
    for query in ["http", "servers", "start_http"] {
        assert_eq!(catalog.search(query), ["a/startHTTPServer"], "{query}");
    }
    assert_eq!(catalog.search("urls"), ["a/shorten-URLs"]);
    assert_eq!(Catalog::of(&["a/x A website"]).search("web site"), ["a/x"]);
}

#[test]
fn endings_case_width_and_accents_do_not_matter() {
    let catalog = Catalog::of(&["a/x Deletes branches", "a/y Café, Straße, Łódź, ΟΔΌΣ, Файл"]);
    assert_eq!(catalog.search("deleting a BRANCH"), ["a/x"]);
    for query in ["cafe", "cafe\u{301}", "ＣＡＦＥ", "STRASSE", "lodz", "οδος", "файл"]
    {
        assert_eq!(catalog.search(query), ["a/y"], "{query}");
    }
}

#[test]
fn scripts_without_spaces_are_searched() {
    let catalog = Catalog::of(&[
        "a/zh 查询城市的天气和PDF报告",
        "a/ja ファイルをダウンロードします",
        "a/ko 일정을 추가합니다",
        "a/th ค้นหาร้านอาหารใกล้เคียง",
        "a/hi मौसम की जानकारी",
    ]);
    let queries = [
        ("明天天气怎么样", "a/zh"),
        ("城", "a/zh"),
        ("pdf", "a/zh"),
        ("ﾀﾞｳﾝﾛｰﾄﾞ", "a/ja"),
        ("일정 추가", "a/ko"),
        ("ร้านอาหาร", "a/th"),
        ("मौसम", "a/hi"),
    ];
    for (query, tool) in queries {
        assert_eq!(catalog.search(query), [tool], "{query}");
    }
}

#[test]
fn a_word_finds_its_longer_and_shorter_forms_but_itself_first() {
    let catalog = Catalog::of(&["a/clone_repository", "a/edit_config"]);
    assert_eq!(catalog.search("repo"), ["a/clone_repository"]);
    assert_eq!(catalog.search("configuration"), ["a/edit_config"]);
    assert_eq!(Catalog::of(&["a/flowchart", "a/training"]).search("rain charts"), ["a/flowchart"]);
    let catalog = Catalog::of(&["a/listen", "b/list_x", "c/list_y", "d/list_z", "e/list_w"]);
    assert_eq!(catalog.search("list")[4], "a/listen");
}

#[test]
fn only_a_word_that_no_tool_has_is_taken_for_a_typo() {
    let catalog = Catalog::of(&["a/x Search", "a/y Subscriptions", "a/z Stack, ipv4", "a/w Slack"]);
    for typo in ["serach", "sarch", "zearch", "seaarch"] {
        assert_eq!(catalog.search(typo), ["a/x"], "{typo}");
    }
    assert_eq!(catalog.search("subcriptoins"), ["a/y"]);
    assert_eq!(catalog.search("slack"), ["a/w"]);
    assert_eq!(catalog.search("zerach ipv6"), NOTHING);
}

#[test]
fn a_query_that_is_a_name_puts_that_tool_first() {
    let catalog = Catalog::of(&[
        "user/getUser Get user. Get user",
        "a/get_user",
        "b/get_user",
        "a/who_am_i",
        "a/+",
    ]);
    assert_eq!(catalog.search(" get_user "), ["a/get_user", "b/get_user", "user/getUser"]);
    assert_eq!(catalog.search("b/get_user")[0], "b/get_user");
    assert_eq!(catalog.search("B__get-user")[0], "b/get_user");
    assert_eq!(catalog.search("Who am I?"), ["a/who_am_i"]);
    assert_eq!(catalog.search("+"), ["a/+"]);
}

#[test]
fn ties_keep_their_order_and_the_limit_counts_only_admitted_tools() {
    let catalog = Catalog::of(&["a/x Ping"; 6]);
    let index = Index::new(&catalog.tools());
    for query in ["ping", "x"] {
        assert_eq!(index.search(query, 2, |position| position % 2 == 1), [1, 3]);
    }
    assert_eq!(index.search("ping", usize::MAX, |_| true), [0, 1, 2, 3, 4, 5]);
    assert!(index.search("ping", 0, |_| true).is_empty());
}

#[test]
fn nothing_is_found_without_tools_or_without_a_word_in_common() {
    assert_eq!(Catalog::of(&[]).search("file"), NOTHING);
    for query in ["", " \n", "?!\0", "the", "giraffe"] {
        assert_eq!(
            Catalog::of(&["a/read Reads the file", "/"]).search(query),
            NOTHING,
            "{query:?}"
        );
    }
}

#[test]
fn only_the_start_of_a_huge_description_or_query_is_read() {
    let huge = format!("early {} late", "語".repeat(1 << 20));
    assert_eq!(Catalog::of(&["a/x Early", "a/y Late"]).search(&huge), ["a/x"]);
    let catalog = Catalog::of(&[&format!("a/x {huge}")]);
    assert_eq!(catalog.search("early"), ["a/x"]);
    assert_eq!(catalog.search("late"), NOTHING);
}

#[test]
fn a_tool_with_an_odd_schema_is_still_found() {
    let deep = (0..100).fold(json!({}), |inner, _| json!({"properties": {"next": inner}}));
    let wide: JsonObject = (0..100_000).map(|n| (format!("p{n}"), json!({}))).collect();
    let wrong =
        json!({"properties": [1], "items": 2, "enum": {}, "description": null, "$ref": "#"});
    for schema in [deep, json!({"properties": wide}), wrong] {
        let tool = json!({"server": "a", "name": "odd_one", "inputSchema": schema});
        assert_eq!(Catalog::of(&[]).with(tool).search("odd"), ["a/odd_one"]);
    }
}

#[test]
#[ignore = "reads catalogs and queries from MCPBELT_TEST_DATA"]
fn words_find_a_relevant_tool_among_the_first_five_for_81_percent_of_queries() {
    let folder = std::env::var("MCPBELT_TEST_DATA").expect("MCPBELT_TEST_DATA names the data");
    let read = |name| -> Vec<Value> {
        let text = std::fs::read_to_string(format!("{folder}/tool-search/{name}.jsonl")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let sets = [
        ("livemcp.tools", "livemcp-agent.queries"),
        ("livemcp.tools", "livemcp-tasks.queries"),
        ("azure.tools", "azure-mixed.queries"),
    ];
    let rates = sets.map(|(tools, queries)| {
        let catalog = read(tools).into_iter().fold(Catalog::of(&[]), Catalog::with);
        let (index, queries) = (Index::new(&catalog.tools()), read(queries));
        let hits = queries.iter().filter(|query| {
            let found = catalog.search_in(&index, query["query"].as_str().unwrap());
            found
                .into_iter()
                .any(|tool| query["relevant"].as_array().unwrap().contains(&tool.into()))
        });
        100.0 * hits.count() as f64 / queries.len() as f64
    });
    assert!(rates.iter().sum::<f64>() / 3.0 >= 81.0, "{rates:?}");
}
