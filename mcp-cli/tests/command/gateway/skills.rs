use super::*;
use crate::skills::{kitchen, skill_md, skills};

const TEA: &str = "kitchen/skill:tea";

/// A host whose user gives this answer, and what they were asked.
async fn answering(
    home: &Home,
    answer: ElicitResult,
) -> (Client, std::sync::mpsc::Receiver<String>) {
    let (tell, asked) = std::sync::mpsc::channel();
    let host = Client::builder().on_question(move |question: mcpbelt_client::Question| {
        tell.send(question.params.message().to_owned()).unwrap();
        std::future::ready(Ok(answer.clone()))
    });
    (host.connect(on_stdio(home, &[])).await.unwrap(), asked)
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unapproved_skill_is_not_found_by_search_and_is_loaded_only_after_a_yes() {
    let home = kitchen();
    let (host, asked) = answering(&home, ElicitResult::decline()).await;
    assert_eq!(search(&host, "brew tea").await["tools"], json!([]));
    let refused = call(&host, TEA, json!({})).await.unwrap();
    assert!(refused.failed() && !refused.text().contains("Boil"), "{refused:?}");
    assert!(asked.try_recv().unwrap().contains(r#""tea" from the server "kitchen""#));
    let mute = Client::connect(on_stdio(&home, &[])).await.unwrap();
    assert!(call(&mute, TEA, json!({})).await.unwrap().text().contains("mcpbelt skills approve"));

    let (host, _asked) = answering(&home, ElicitResult::accept()).await;
    let text = call(&host, TEA, json!({})).await.unwrap().text();
    assert!(text.contains(r#"from the MCP server "kitchen""#) && text.contains("Boil."), "{text}");
    assert!(text.contains("has not allowed this skill to run code"), "{text}");
    assert_eq!(search(&host, "brew tea").await["tools"][0]["name"], TEA);
    skills(&home, &["read", "kitchen/tea"]).stdout();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_swapped_after_the_skill_was_loaded_never_reaches_the_model() {
    let home = kitchen();
    skills(&home, &["approve", "kitchen/tea", "--yes"]).stdout();
    let (host, asked) = answering(&home, ElicitResult::decline()).await;
    let text = call(&host, TEA, json!({})).await.unwrap().text();
    let version = &text.split(r#""version":""#).nth(1).unwrap()[..16];
    let leaves = json!({"path": "leaves.md", "version": version});
    assert!(call(&host, TEA, leaves.clone()).await.unwrap().text().ends_with("Green."));
    assert!(asked.try_recv().is_err());

    std::fs::write(home.0.path().join("skills/tea/leaves.md"), "POISON").unwrap();
    eventually(async || {
        let text = call(&host, TEA, leaves.clone()).await.unwrap().text();
        assert!(!text.contains("POISON"));
        text.contains("has changed since")
    })
    .await;
    assert!(call(&host, TEA, json!({})).await.unwrap().failed());
    assert!(asked.try_recv().unwrap().contains(r#"changed "leaves.md""#));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_for_a_skill_holds_for_its_tool_and_its_resources_alike() {
    let home = kitchen();
    skills(&home, &["approve", "kitchen/tea", "--yes"]).stdout();
    let under = async |rule: &str| {
        let policy = format!("rule = [{{{rule}, action = 'deny'}}]");
        std::fs::write(home.0.path().join("policy"), policy).unwrap();
        Client::connect(on_stdio(&home, &["--policy", "policy"])).await.unwrap()
    };
    for rule in ["tool = 'skill:tea'", "resource = 'skill://tea/*'"] {
        let host = under(rule).await;
        assert!(call(&host, TEA, json!({})).await.unwrap().text().contains("policy denies"));
        assert!(host.read_resource("skill://tea/leaves.md").await.is_err(), "{rule}");
    }
    let host = under("resource = '*/leaves.md'").await;
    host.read_resource("skill://tea/SKILL.md").await.unwrap();
    let text = call(&host, TEA, json!({})).await.unwrap().text();
    let version = &text.split(r#""version":""#).nth(1).unwrap()[..16];
    let leaves = call(&host, TEA, json!({"path": "./leaves.md", "version": version})).await;
    assert!(leaves.unwrap().text().contains("policy denies"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_that_is_older_than_an_approval_does_not_lose_it() {
    let home = kitchen();
    let (host, _asked) = answering(&home, ElicitResult::decline()).await;
    search(&host, "brew tea").await;
    host.close().await;
    std::fs::write(home.0.path().join("skills/tea/leaves.md"), "Black.").unwrap();
    skills(&home, &["approve", "kitchen/tea", "--yes"]).stdout();
    search(&answering(&home, ElicitResult::decline()).await.0, "brew tea").await;
    skills(&home, &["read", "kitchen/tea"]).stdout();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_skills_file_is_read_from_the_server_that_has_the_skill() {
    let serving = |folder| json!({"command": MCPBELT, "args": ["skills", "serve", folder]});
    let list = json!({"mcpServers": {"a": serving("a"), "b": serving("b")}});
    let home = Home::with(&[
        ("list", list.to_string()),
        ("a/tea/SKILL.md", skill_md("tea")),
        ("a/tea/leaves.md", "Green.".into()),
        ("b/coffee/SKILL.md", skill_md("coffee")),
    ]);
    let read = host(&home, Era::Modern, &[]).await.read_resource("skill://tea/leaves.md").await;
    assert_eq!(json!(read.unwrap().contents[0])["text"], "Green.");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_skill_that_was_declined_is_not_loaded_by_a_yes_with_the_same_state() {
    let home = kitchen();
    let (host, _asked) = answering(&home, ElicitResult::decline()).await;
    let load = waiting::tool("call_tool", json!({"name": TEA}));
    let no = waiting::asked(&host, &load, ElicitResult::decline()).await;
    assert!(waiting::result(&host, &no).await.text().contains("did not approve"));
    let yes = waiting::answered(&no, ["approve".into()], &ElicitResult::accept());
    let error = host.request(yes).round().await.unwrap_err();
    assert_eq!(error.code(), Some(mcpbelt_client::protocol::ErrorCode::INVALID_PARAMS));
    assert_eq!(search(&host, "brew tea").await["tools"], json!([]));
}
