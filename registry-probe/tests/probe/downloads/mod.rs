//! Downloads, counted from stand-ins for the two services.

mod services;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use registry_probe::{Downloads, Index};

use self::services::{Services, days_ago, reply};
use crate::fixture::*;

/// So many days, up to the last that is sure to be in.
fn last(days: i32) -> String {
    format!("{}..{}", days_ago(days + 1), days_ago(2))
}

fn listing(
    scratch: &Scratch,
    packages: impl IntoIterator<Item = (&'static str, String)>,
) -> Snapshot {
    let server = |(number, (kind, name))| {
        let packages = json!({"packages": [{"registryType": kind, "identifier": name}]});
        with(on("2026-01-01", &format!("a/{number}"), "1", true), packages)
    };
    let servers = packages.into_iter().chain([("oci", "image".into())]).enumerate().map(server);
    scratch.import("s", servers)
}

/// Of ten days.
fn count(snapshot: &Snapshot, services: &Arc<Services>, packages: &str) -> Downloads {
    let services = services.clone();
    let count = Downloads::new(snapshot.clone()).through(move |url| services.clone().get(url));
    let count = count.window(last(10).parse().unwrap());
    packages.split_whitespace().fold(count, |count, it| count.package(it.parse().unwrap()))
}

/// Each scope is of the last ten days.
#[track_caller]
fn assert_downloads(report: &Report, expected: Value) {
    let dated = |(scope, value): (&String, &Value)| {
        (format!("downloads.{scope}@{}", last(10)), value.clone())
    };
    assert_figures(report, expected.as_object().unwrap().iter().map(dated).collect());
}

#[tokio::test(start_paused = true)]
async fn a_reading_has_its_package_and_window_and_is_made_again_from_the_kept_replies() {
    let (scratch, services) = (Scratch::new(), Arc::default());
    let snapshot = listing(&scratch, []);
    let run = || count(&snapshot, &services, "npm:@mcp/sdk-30 pypi:MCP_20").ratios();
    let report = run().counter("Ada").run().await.unwrap();
    assert_downloads(
        &report,
        json!({"npm.@mcp/sdk-30": 300, "pypi.mcp-20": 200, "npm.@mcp/sdk-30.per_pypi.mcp-20": [300, 200]}),
    );
    assert!(report.complete && scratch.read("s/downloads.jsonl").contains("without_mirrors"));

    assert_eq!(json!(run().counter("Bo").run().await.unwrap()), json!(report));
    assert_eq!(services.requests(), 2);
    Snapshot::open(scratch.path("s")).unwrap().verify().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_ratio_across_windows_or_of_a_lower_bound_is_refused() {
    let services = Arc::new(Services { lost: Some(days_ago(5)), ..Services::default() });
    let scratch = Scratch::new();
    let snapshot = listing(&scratch, []);
    let apart = format!("npm:a-1 pypi:b-1@{}", last(7));
    let error = count(&snapshot, &services, &apart).ratios().run().await.unwrap_err();
    assert!(
        error.to_string().contains("no ratio across different windows") && services.requests() == 0
    );
    let both = count(&snapshot, &services, &apart).run().await.unwrap().readings;
    assert!(both[0].ratio_to(&both[1]).is_err());

    let busy = count(&snapshot, &services, "npm:a-5000 pypi:b-2000").ratios().run().await.unwrap();
    assert_downloads(&busy, json!({"npm.a-5000": 45_000, "pypi.b-2000": 18_000}));
    assert!(!busy.complete && busy.readings.iter().all(|it| it.bound() == Bound::Lower));
    assert_eq!(busy.withheld, ["ratios"]);
}

#[tokio::test(start_paused = true)]
async fn what_a_service_does_not_have_is_withheld_and_never_zero() {
    let (scratch, services) = (Scratch::new(), Arc::default());
    let snapshot = listing(&scratch, []);
    for (package, why) in [
        ("npm:gone".into(), "does not know that package"),
        ("pypi:gone".into(), "does not know that package"),
        (format!("pypi:a-1@{}", last(200)), "keeps only 180 days"),
        (format!("npm:a-1@{}", last(600)), "up to 540 days"),
        (format!("npm:a-1@{}..{}", days_ago(9), days_ago(0)), "may not be in yet"),
    ] {
        let report = count(&snapshot, &services, &package).run().await.unwrap();
        assert!(!report.complete && report.readings.is_empty(), "{package}");
        assert!(report.notes.concat().contains(why), "{package}: {:?}", report.notes);
    }
    assert_eq!(services.requests(), 2);
    for wrong in ["npm:../a", "npm:a,b", "pypi:a?b", "cargo:a", "a"] {
        assert!(wrong.parse::<registry_probe::Package>().is_err(), "{wrong}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_registrys_packages_are_asked_for_in_bulk_and_within_the_limits() {
    let some = |kind, prefix: &'static str, count| {
        (0..count).map(move |it| (kind, format!("{prefix}{it}-1")))
    };
    let odd = ["gone", "../../etc", "p0-1"].map(|name| ("npm", name.into()));
    let packages =
        some("npm", "p", 200).chain(some("npm", "@s/p", 110)).chain(some("pypi", "p", 40));
    let (scratch, services) = (Scratch::new(), Arc::default());
    let snapshot = listing(&scratch, packages.chain(odd));

    let all = count(&snapshot, &services, "").listed(Index::Npm).listed(Index::PyPi);
    let report = all.run().await.unwrap();
    assert_figures(&report, json!({"packages.npm": 311, "packages.npm.unknown": [1, 311]}));
    assert_downloads(
        &report,
        json!({"listed.npm": 3_100, "listed.pypi": 400, "npm.p7-1": 10, "npm.gone": null}),
    );
    assert_eq!((report.complete, services.requests()), (true, 2 + 110 + 40));

    let long = count(&snapshot, &services, "npm:a-1 npm:b-1").window(last(400).parse().unwrap());
    assert!(long.run().await.unwrap().readings.iter().map(|it| it.value()).eq([400, 400]));
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_waited_out_and_a_count_that_gave_up_goes_on() {
    let (scratch, services) = (Scratch::new(), Arc::<Services>::default());
    let snapshot = listing(&scratch, []);
    let mut busy = reply(429, &"");
    busy.headers_mut().insert("retry-after", "40".parse().unwrap());
    let cut_short = json!({"start": days_ago(5), "end": days_ago(2), "downloads": []});
    *services.failures.lock().unwrap() =
        vec![reply(200, &cut_short), reply(200, &"<html>"), reply(503, &""), busy];
    assert_downloads(
        &count(&snapshot, &services, "npm:a-1").run().await.unwrap(),
        json!({"npm.a-1": 10}),
    );
    let times = Vec::from_iter(services.heard.lock().unwrap().iter().map(|it| it.0));
    assert!(times.len() == 5 && times[1] - times[0] >= Duration::from_secs(40));

    *services.failures.lock().unwrap() = (0..100).map(|_| reply(500, &"")).collect();
    let run = || count(&snapshot, &services, "npm:a-1 pypi:b-2").run();
    let partial = run().await.unwrap();
    assert_downloads(&partial, json!({"npm.a-1": 10, "pypi.b-2": null}));
    assert!(!partial.complete && partial.notes.concat().contains("HTTP 500"));
    services.failures.lock().unwrap().clear();
    assert_downloads(&run().await.unwrap(), json!({"npm.a-1": 10, "pypi.b-2": 20}));
}

#[test]
fn the_command_asks_the_origin_that_it_is_given_and_says_so() {
    let (scratch, runtime) = (Scratch::new(), tokio::runtime::Runtime::new().unwrap());
    listing(&scratch, []);
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (origin, services) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::<Services>::default());
    let answer = async move |uri: http::Uri| {
        services.get(format!("http://service{uri}")).await.unwrap().map(Body::from)
    };
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());

    let options = format!("--window {} --npm {origin} --pypistats {origin} --json", last(10));
    let printed =
        scratch.run(&format!("downloads s npm:a-3 pypi:b-2 --ratio --csv d.csv {options}")).json(0);
    assert_eq!([&printed["readings"][2]["value"], &printed["readings"][2]["of"]], [30, 20]);
    assert!(printed["notes"].to_string().contains(&origin) && scratch.rows("d.csv").len() == 3);
    scratch
        .run(&format!("downloads s npm:a-3 npm:b-2@2026-01 --ratio {options}"))
        .fails(2, "different windows");
    assert_eq!(
        scratch.run(&format!("downloads s npm:gone {options}")).json(3)["readings"],
        json!([])
    );
}

#[tokio::test(start_paused = true)]
async fn the_kept_replies_of_every_release_are_counted_again_without_a_request() {
    let count_in = async |folder: &std::path::Path, services: &Arc<Services>| {
        let window = std::fs::read_to_string(folder.join("window")).unwrap().parse().unwrap();
        let count = count(&Snapshot::open(folder).unwrap(), services, "npm:a-30 pypi:b-20");
        count.window(window).counter("Ada").run().await.unwrap()
    };
    let write = async |folder: &std::path::Path| {
        let scratch = Scratch::new();
        let snapshot = listing(&scratch, []);
        for file in Snapshot::FILES {
            std::fs::copy(snapshot.folder().join(file), folder.join(file)).unwrap();
        }
        std::fs::write(folder.join("window"), last(10)).unwrap();
        count_in(folder, &Arc::default()).await;
    };
    for folder in mcpbelt_conformance::samples("downloads", write).await.unwrap() {
        let services = Arc::default();
        let report = count_in(folder.path(), &services).await;
        assert_eq!(Vec::from_iter(report.readings.iter().map(|it| it.value())), [300, 200]);
        assert_eq!(services.requests(), 0);
    }
}
