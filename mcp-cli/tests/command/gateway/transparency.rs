use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::StreamExt;
use mcpbelt_client::Detached;
use mcpbelt_client::protocol::{
    self, Content, ErrorCode, Notification, Reference, SubscriptionFilter, TaskStatus,
};
use mcpbelt_server::{Args, Context, Resource, ResourceTemplate, Tool, ToolError};
use tokio::time::timeout;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn questions_and_prompts_pass_between_either_era_on_either_side() {
    let home = both_eras();
    let listening = Listening::start(&home, &[]);
    for era in [Era::Modern, Era::Legacy] {
        for host in [host(&home, era, &[]).await, listening.host(era).await] {
            assert_eq!(host.tools().all().await.unwrap().items.len(), 8);
            assert!(host.server().instructions.as_ref().unwrap().ends_with("It covers: new, old"));
            let prompts = host.prompts().all().await.unwrap().items;
            assert_eq!(Vec::from_iter(prompts.iter().map(|it| &it.name)), ["new/plan", "old/plan"]);
            for server in ["new", "old"] {
                let text = async |tool| {
                    call(&host, &format!("{server}/{tool}"), json!({})).await.unwrap().text()
                };
                assert_eq!(text("book").await, "Oslo None");
                assert_eq!(text("survey").await, "Surveyed Oslo.");
                assert!(text("fail").await.starts_with("Out of ink."));
                let code = format!(
                    "return [await tools.call('{server}/launch'), await tools.call('{server}/survey')]"
                );
                let ran: Value =
                    host.call_tool("run_code", json!({"code": code})).structured().await.unwrap();
                assert_eq!(ran["value"], json!(["Launched.", "Surveyed Oslo."]));

                let plan = format!("{server}/plan");
                let prompt = host.get_prompt(&plan, [("city", "Bern")]).await.unwrap();
                assert_eq!(prompt.messages[0].content.as_text(), Some("Plan Bern."));
                host.complete(Reference::prompt(plan), "city", "").await.unwrap();
            }
            let unknown = host.call_tool("new__launc", ()).await.unwrap_err();
            assert!(
                unknown.code() == Some(ErrorCode::INVALID_PARAMS)
                    && unknown.to_string().contains("new/launch")
            );
            host.close().await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_and_cancellation_pass() {
    struct Running(Arc<AtomicUsize>);
    impl Drop for Running {
        fn drop(&mut self) {
            self.0.fetch_sub(1, Ordering::Relaxed);
        }
    }
    let running = Arc::new(AtomicUsize::new(0));
    let count = running.clone();
    let work = move |cx: Context, is_task| {
        let count = count.clone();
        async move {
            if is_task {
                cx.continue_as_task().await?;
            }
            count.fetch_add(1, Ordering::Relaxed);
            let _running = Running(count);
            cx.progress(1, 2);
            std::future::pending::<Result<(), ToolError>>().await
        }
    };
    let job = work.clone();
    let tools = [
        Tool::new("work", "", move |cx| work(cx, false)),
        Tool::new("job", "", move |cx| job(cx, true)).requires_task(),
    ];
    let new = serve(tools.into_iter().fold(Server::new("s", "1"), Server::tool)).await;
    let home = home_with(json!({"old": as_legacy(&new), "new": new}));
    let (modern, legacy) =
        (host(&home, Era::Modern, &[]).await, host(&home, Era::Legacy, &[]).await);
    let calls = [
        (&modern, "new/work"),
        (&modern, "old/work"),
        (&legacy, "new/work"),
        (&legacy, "old/work"),
        (&legacy, "new/job"),
    ];
    for (host, tool) in calls {
        let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
        let working = call(host, tool, json!({})).on_progress(move |it| _ = report.send(it.total));
        tokio::select! {
            ended = working.into_future() => panic!("{tool}: {ended:?}"),
            total = timeout(PATIENCE, reports.recv()) => assert_eq!(total.unwrap(), Some(Some(2.0))),
        }
        eventually(async || running.load(Ordering::Relaxed) == 0).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_is_heard_of_and_cancelled_through_a_gateway_that_has_restarted() {
    let home = both_eras();
    let first = host(&home, Era::Modern, &[]).await;
    let Ok(Detached::Task(task)) = call(&first, "new/endless", json!({})).detach().await else {
        panic!()
    };
    first.close().await;

    let second = host(&home, Era::Modern, &[]).await;
    assert_eq!(second.task(task.id()).get().await.unwrap().task_id, task.id());
    let mut changes =
        second.listen(SubscriptionFilter::new().task_ids([task.id().to_owned()])).await.unwrap();
    second.task(task.id()).cancel().await.unwrap();
    loop {
        let Some(Ok(Notification::Task(heard))) = timeout(PATIENCE, changes.next()).await.unwrap()
        else {
            panic!()
        };
        assert_eq!(heard.task_id, task.id());
        if heard.status == TaskStatus::Cancelled {
            break;
        }
    }
    assert_eq!(
        second.task("made up").get().await.unwrap_err().code(),
        Some(ErrorCode::INVALID_PARAMS)
    );
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Page {
    page: String,
}

fn library(name: &'static str) -> Server {
    let link = async || Content::ResourceLink(protocol::Resource::new("doc://shared", "shared"));
    Server::new(name, "1")
        .resource(Resource::new("doc://shared", "shared", move || async move { name }))
        .resource(Resource::new(format!("doc://{name}"), name, async || "own"))
        .resource_template(ResourceTemplate::new(
            format!("doc://{name}/{{page}}"),
            "pages",
            async |Args(it): Args<Page>| it.page,
        ))
        .tool(Tool::new("link", "", link))
}

#[tokio::test(flavor = "multi_thread")]
async fn resources_keep_their_uris_unless_two_servers_claim_one() {
    let (a, b) = (library("a"), library("b"));
    let updates = [a.resource_updates(), b.resource_updates()];
    let home = home_with(json!({"a": serve(a).await, "b c": as_legacy(&serve(b).await)}));
    for era in [Era::Modern, Era::Legacy] {
        let host = host(&home, era, &[]).await;
        let uris = Vec::from_iter(
            host.resources().all().await.unwrap().items.into_iter().map(|it| it.uri),
        );
        assert_eq!(
            uris,
            ["doc://a", "mcpbelt://a/doc://shared", "doc://b", "mcpbelt://b%20c/doc://shared"]
        );
        let templates = host.resource_templates().all().await.unwrap().items;
        assert_eq!(templates[1].uri_template, "doc://b/{page}");
        for (uri, text) in
            [("doc://a", "own"), ("doc://b/7", "7"), (&uris[1], "a"), (&uris[3], "b")]
        {
            let read = json!(host.read_resource(uri).await.unwrap().contents[0]);
            assert_eq!([&read["uri"], &read["text"]], [uri, text]);
        }
        assert!(
            host.read_resource("doc://shared").await.unwrap_err().to_string().contains(&uris[1])
        );
        assert_eq!(
            json!(call(&host, "b c/link", json!({})).await.unwrap().content[0])["uri"],
            uris[3]
        );

        let filter =
            SubscriptionFilter::new().resource_subscriptions([uris[1].clone(), uris[3].clone()]);
        let mut changes = host.listen(filter).await.unwrap();
        for (updates, uri) in updates.iter().zip([&uris[1], &uris[3]]) {
            updates.notify("doc://shared");
            let heard = timeout(PATIENCE, changes.next()).await.unwrap();
            assert!(
                matches!(&heard, Some(Ok(Notification::ResourceUpdated(it))) if it.uri == *uri),
                "{heard:?}"
            );
        }
        host.close().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pinned_tool_is_called_directly_and_its_coming_is_announced() {
    let server = Server::new("s", "1");
    let live = server.live_tools();
    let home = home_with(json!({"s": serve(server).await}));
    for (era, name) in [(Era::Modern, "pin1"), (Era::Legacy, "pin2")] {
        let host = host(&home, era, &["--pin", "s/pin*"]).await;
        let mut changes =
            host.listen(SubscriptionFilter::new().tools_list_changed(true)).await.unwrap();
        let before = host.tools().all().await.unwrap().items;
        live.insert(Tool::new("other", "", async || ()));
        live.insert(Tool::new(name, "", async || "Here.").destructive());
        assert!(matches!(
            timeout(PATIENCE, changes.next()).await,
            Ok(Some(Ok(Notification::ToolsChanged(_))))
        ));
        let after = host.tools().all().await.unwrap().items;
        assert_eq!((&after[..before.len()], after.len()), (&before[..], before.len() + 1));
        assert_eq!(host.call_tool(&format!("s__{name}"), ()).await.unwrap().text(), "Here.");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_code_that_is_forbidden_or_about_the_servers_hop_is_not_passed_on() {
    let url = scripted(|request| match request["params"]["name"].as_str() {
        Some(code) => json!({"error": {"code": code.parse::<i64>().unwrap(), "message": "No."}}),
        None => json!({"result": {"tools": []}}),
    });
    let home = Home::with(&[]);
    for command in ["gateway", "bridge"] {
        let between = Stdio::new(MCPBELT).args([command, "--url", &url]);
        let between = FOLDERS.iter().fold(between, |it, name| it.env(name, home.0.path()));
        let host = agreeable().connect(between).await.unwrap();
        let get = |code: i64| host.get_prompt(&code.to_string(), []);
        for (theirs, ours) in [
            (-32002, -32602),
            (-32042, -32603),
            (-32020, -32603),
            (-32022, -32603),
            (-32050, -32603),
            (7, 7),
        ] {
            let error = get(theirs).await.unwrap_err();
            assert!(
                error.code() == Some(ErrorCode(ours)) && error.to_string().contains("No."),
                "{error}"
            );
        }
        let mute = get(-32042).meta(|it| it.client_capabilities = Some(Default::default()));
        assert_eq!(mute.await.unwrap_err().code(), Some(ErrorCode::MISSING_CLIENT_CAPABILITY));
    }
}
