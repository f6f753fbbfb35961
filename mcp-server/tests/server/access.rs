//! Who sees and uses what, by the code and by a policy; and the audit log.

use std::time::Duration;

use mcpbelt_server::protocol::{self, Outcome};
use mcpbelt_server::{
    CallToolResult, Context, Policy, Principal, Prompt, Resource, ResourceTemplate, Server, Skills,
    State, Tool, ToolError, View,
};
use serde_json::{Value, json};

use crate::wire::*;

const APPROVAL: &str = "mcpbelt-approval";

fn staff() -> Option<Principal> {
    Some(Principal::new("ada").with_client("cli").with_groups(["staff"]).with_roles(["editor"]))
}

fn guest() -> Option<Principal> {
    Some(Principal::new("eve").with_groups(["Staff", ""]))
}

fn tool(name: &str) -> Tool {
    Tool::new(name, "", async || "Done.")
}

fn under(policy: &str) -> Server {
    server().policy(Policy::parse(policy).unwrap())
}

async fn as_caller(server: &Server, caller: Option<Principal>, message: &Value) -> Answer {
    let mut request = http(message);
    caller.into_iter().for_each(|caller| _ = request.extensions_mut().insert(caller));
    post(server, request).await
}

/// The names on all pages.
async fn listed(server: &Server, caller: Option<Principal>, method: &str, field: &str) -> String {
    let (mut names, mut cursor) = (Vec::new(), Value::Null);
    loop {
        let list = request(method, json!({"cursor": cursor}));
        let mut page = as_caller(server, caller.clone(), &list).await.result();
        assert_eq!(page["cacheScope"], "private");
        let name = |it: &Value| it["name"].as_str().or(it["uri"].as_str()).unwrap().to_owned();
        names.extend(page[field].as_array().unwrap().iter().map(name));
        cursor = page["nextCursor"].take();
        if cursor.is_null() {
            return names.join(" ");
        }
    }
}

fn named(name: &str) -> Value {
    request("tools/call", json!({"name": name}))
}

fn read(uri: &str) -> Value {
    request("resources/read", json!({"uri": uri}))
}

#[tokio::test]
async fn groups_and_roles_hide_an_item_and_scopes_do_not() {
    let public = (Duration::from_secs(60), protocol::CacheScope::Public);
    let server = server()
        .limits(|limits| limits.page_size = 2)
        .tool(tool("a").groups(["staff", "board"]))
        .tool(tool("b").scopes(["write"]))
        .tool(tool("c").groups(["staff"]).roles(["owner"]))
        .tool(tool("d"))
        .tool(tool("e").roles(["editor"]))
        .tool(tool("f").groups(Vec::<String>::new()))
        .prompt(Prompt::new("p", "", async || "Hi.").groups(["staff"]))
        .resource(
            Resource::new("a://r", "r", async || "Hi.").groups(["staff"]).cache(public.0, public.1),
        )
        .resource_template(
            ResourceTemplate::new("a://t/{id}", "t", async || "Hi.").roles(["editor"]),
        );
    assert_eq!(listed(&server, staff(), "tools/list", "tools").await, "a b d e");
    let completion =
        json!({"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "", "value": ""}});
    let prompt = request("prompts/get", json!({"name": "p"}));
    let uses = [
        named("a"),
        named("e"),
        prompt,
        read("a://r"),
        read("a://t/1"),
        request("completion/complete", completion),
    ];
    for outsider in [guest(), None] {
        assert_eq!(listed(&server, outsider.clone(), "tools/list", "tools").await, "b d");
        for (method, field) in [
            ("prompts/list", "prompts"),
            ("resources/list", "resources"),
            ("resources/templates/list", "resourceTemplates"),
        ] {
            assert_eq!(listed(&server, outsider.clone(), method, field).await, "");
            assert_ne!(listed(&server, staff(), method, field).await, "");
        }
        for message in &uses {
            as_caller(&server, outsider.clone(), message).await.refused(
                200,
                -32602,
                "You may not use",
            );
            as_caller(&server, staff(), message).await.result();
        }
        as_caller(&server, outsider, &named("b")).await.refused(403, -32600, "`write`");
    }
    assert_eq!(as_caller(&server, staff(), &read("a://r")).await.result()["cacheScope"], "private");
}

#[tokio::test]
async fn a_policy_holds_for_every_kind_of_item_however_its_uri_is_spelled() {
    let policy = r#"
        [[rule]]
        group = "staff"
        action = "allow"

        [[rule]]
        tool = "erase"
        prompt = "secret"
        resource = ["file:///secret/*", "skill://secret/*"]
        action = "deny"
        reason = "Ask the staff."
    "#;
    let skill = ("secret/SKILL.md", "---\nname: secret\ndescription: It\n---\n");
    let server = under(policy)
        .tool(tool("erase"))
        .tool(tool("secret"))
        .method("prompts/get", async || ())
        .skills(Skills::from_files([skill]))
        .resource_template(
            ResourceTemplate::new("file:///{+path}", "file", async || "Hi.").raw_variable("path"),
        );
    let _ = server.resource_updates();
    assert_eq!(listed(&server, guest(), "tools/list", "tools").await, "secret");
    assert_eq!(listed(&server, guest(), "skills/list", "skills").await, "");
    let spellings = ["secret/a", "%73ecret/a", "./secret/a", "/secret/a", "secret%2Fa"];
    let others = [
        named("erase"),
        request("prompts/get", json!({"name": "secret"})),
        read("skill://secret/SKILL.md"),
        request("skills/get", json!({"uri": "skill://secret/SKILL.md"})),
        request("resources/directory/read", json!({"uri": "skill://secret"})),
    ];
    for message in spellings.map(|path| read(&format!("file:///{path}"))).iter().chain(&others) {
        as_caller(&server, guest(), message).await.refused(200, -32602, "Ask the staff.");
        as_caller(&server, staff(), message).await.result();
    }
    as_caller(&server, guest(), &read("file:///open/a")).await.result();
    let climbing = read("file:///open/../secret/a");
    as_caller(&server, guest(), &climbing).await.refused(200, -32602, "without `..`");
    as_caller(&server, staff(), &climbing).await.result();

    let filter = json!({"resourceSubscriptions": ["file:///secret/a", "file:///open/a"]});
    let listen = http(&request("subscriptions/listen", json!({"notifications": filter})));
    let agreed = next(open(&server, listen).await.body_mut()).await.unwrap();
    assert_eq!(
        agreed["params"]["notifications"]["resourceSubscriptions"],
        json!(["file:///open/a"])
    );
}

#[tokio::test]
async fn what_is_guarded_has_no_back_door() {
    let header = |name| format!("---\nname: {name}\ndescription: It\n---\n");
    let files = [
        ("shut/SKILL.md", header("shut")),
        ("shut/more.md", "More.".into()),
        ("open/SKILL.md", header("open")),
        ("open/key.md", "Key.".into()),
    ];
    let policy = "rule = [{resource = ['*/shut/SKILL.md', '*/key.md'], action = 'deny'}]";
    let server = under(policy)
        .skills(Skills::from_files(files))
        .tool(tool("t").view(View::new("ui://t", "<p>")).groups(["staff"]))
        .resource(Resource::new("a://admin", "admin", async || "Hi.").groups(["staff"]))
        .resource(Resource::new("a://pay", "pay", async || "Hi.").scopes(["pay"]))
        .resource_template(ResourceTemplate::new("a://{name}", "any", async || "Hi."));
    let _ = server.resource_updates();
    for uri in ["ui://t", "a://%61dmin", "skill://shut/more.md"] {
        as_caller(&server, guest(), &read(uri)).await.refused(200, -32602, "You may not use");
    }
    as_caller(&server, staff(), &read("ui://t")).await.result();
    let directory = request("resources/directory/read", json!({"uri": "skill://open"}));
    let children = as_caller(&server, guest(), &directory).await.result()["resources"].to_string();
    assert!(children.contains("SKILL.md") && !children.contains("key.md"), "{children}");

    let filter = json!({"resourceSubscriptions": ["a://pay", "a://b"]});
    let listen = http(&request("subscriptions/listen", json!({"notifications": filter})));
    let agreed = next(open(&server, listen).await.body_mut()).await.unwrap();
    assert_eq!(agreed["params"]["notifications"]["resourceSubscriptions"], json!(["a://b"]));
}

#[tokio::test]
async fn a_tool_that_needs_approval_is_not_even_started_before_a_yes_to_these_arguments() {
    let events = Events::default();
    let eager = |cx: Context, State(events): State<Events>| {
        events.note("started");
        async move { cx.confirm("own", "Really?").await.map(|()| "Erased.") }
    };
    let definition =
        protocol::Tool::new("raw", protocol::to_object(json!({"type": "object"})).unwrap());
    let raw = Tool::raw(definition, async |_, call| {
        Ok(Outcome::Complete(CallToolResult::new([json!(call.input_responses).to_string().into()])))
    });
    let server = under("default = 'ask'")
        .state(events.clone())
        .tool(Tool::new("t", "", eager))
        .tool(raw.unwrap());

    let first = call(json!({"file": "a\nAllow?"}));
    let asked = send(&server, &first).await.result();
    let message = &asked["inputRequests"][APPROVAL]["params"]["message"];
    assert_eq!(message, "Allow a call of the tool \"t\"?\n  \"file\": \"a\\nAllow?\"");
    let unasked = retry(&first, &json!({}), json!({APPROVAL: yes()}));
    assert_eq!(send(&server, &unasked).await.result()["resultType"], "input_required");
    let other = retry(&call(json!({"file": "b"})), &asked, json!({APPROVAL: yes()}));
    send(&server, &other).await.refused(200, -32602, "other arguments");
    let no = retry(&first, &asked, json!({APPROVAL: {"action": "decline"}}));
    assert!(send(&server, &no).await.failure().contains("declined"));
    let mut mute = first.clone();
    mute["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    send(&server, &mute).await.refused(400, -32021, "elicitation");
    assert!(events.all().is_empty());

    let asked = send(&server, &first).await.result();
    let own = send(&server, &retry(&first, &asked, json!({APPROVAL: yes()}))).await.result();
    assert_eq!(send(&server, &retry(&first, &own, json!({"own": yes()}))).await.text(), "Erased.");
    let asked = send(&server, &named("raw")).await.result();
    assert_eq!(
        send(&server, &retry(&named("raw"), &asked, json!({APPROVAL: yes()}))).await.text(),
        "null"
    );
}

#[tokio::test]
async fn a_caller_past_a_limit_is_told_how_long_to_wait_and_others_go_on() {
    let server =
        under("limit = [{tool = 'a', calls = 2, per = 'hour'}]").tool(tool("a")).tool(tool("b"));
    for _ in 0..2 {
        as_caller(&server, guest(), &named("a")).await.text();
    }
    let answer = as_caller(&server, guest(), &named("a")).await;
    assert_eq!(answer.refused(429, -32603, "Try again in")["data"]["retryable"], true);
    let wait: u64 = answer.headers["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((1700..=1801).contains(&wait), "{wait}");
    as_caller(&server, guest(), &named("b")).await.text();
    as_caller(&server, staff(), &named("a")).await.text();
}

#[tokio::test(start_paused = true)]
async fn the_audit_log_has_each_decision_and_outcome_and_no_secret() {
    let log = Events::default();
    let policy = "rule = [{tool = 'no', action = 'deny'}, {tool = 'ask', action = 'ask'}]";
    let server = under(policy)
        .audit(log.clone())
        .tool(tool("t"))
        .tool(tool("no"))
        .tool(tool("ask"))
        .tool(tool("more").scopes(["more"]))
        .tool(Tool::new("fail", "", async || Err::<(), _>(ToolError::new("hunter2"))))
        .tool(Tool::new("hang", "", std::future::pending::<()>))
        .resource(Resource::new("a://r", "r", async || ""));
    let trace = "0af7651916cd43dd8448eb211c80319c";
    let mut traced = call(json!({"password": "hunter2", "id": 1}));
    traced["params"]["_meta"]["traceparent"] = format!("00-{trace}-b7ad6b7169203331-01").into();
    for message in
        [traced, named("no"), named("more"), named("fail"), read("a://me:hunter2@host/r?hunter2")]
    {
        as_caller(&server, staff(), &message).await;
    }
    for action in ["accept", "decline"] {
        let asked = as_caller(&server, staff(), &named("ask")).await.result();
        as_caller(
            &server,
            staff(),
            &retry(&named("ask"), &asked, json!({APPROVAL: {"action": action}})),
        )
        .await;
    }
    tokio::time::timeout(Duration::from_millis(20), send(&server, &named("hang")))
        .await
        .unwrap_err();
    let locked = server.api_key(&"k".repeat(32), Principal::new("ci")).unwrap();
    post(&locked, with_header(http(&named("t")), "authorization", "Bearer hunter2")).await;

    assert!(
        !log.all().concat().contains("hunter2") && log.all().iter().all(|it| it.ends_with("}\n"))
    );
    let mut lines =
        Vec::from_iter(log.all().iter().map(|it| serde_json::from_str::<Value>(it).unwrap()));
    let briefly = |it: &Value| {
        ["name", "decision", "outcome"].map(|key| it[key].as_str().unwrap_or("-")).join(" ")
    };
    assert_eq!(
        Vec::from_iter(lines.iter().map(briefly)),
        [
            "t allowed ok",
            "no denied error",
            "more insufficient_scope error",
            "fail allowed tool_error",
            "a://host/r allowed error",
            "ask asked input_required",
            "ask approved ok",
            "ask asked input_required",
            "ask declined tool_error",
            "hang allowed cancelled",
            "- unauthenticated error",
        ]
    );
    assert!(lines[9]["durationMs"].as_f64().unwrap() >= 19.0);
    let first = lines[0].as_object_mut().unwrap();
    humantime::parse_rfc3339(first.remove("time").unwrap().as_str().unwrap()).unwrap();
    first.remove("durationMs");
    let digest = protocol::skill_digest(br#"{"id":1,"password":"hunter2"}"#);
    assert_eq!(
        lines[0],
        json!({"version": 1, "subject": "ada", "client": "cli", "method": "tools/call", "name": "t", "arguments": digest, "decision": "allowed", "outcome": "ok", "traceId": trace})
    );
}
