//! Logins at `oidc-provider`, a real authorization server.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::{Command, Stdio as Pipe};
use std::time::Duration;

use mcpbelt_client::auth::Credentials;
use mcpbelt_client::{Era, Http};
use mcpbelt_conformance::{Issuer, browser};

use super::*;

enum Return {
    ToLoopback,
    ByPasting,
}

/// `mcpbelt login` with a file for its logins, and a browser that only notes where it is sent.
fn login(home: &Home, arguments: &[&str]) -> Command {
    let (folder, mut command) = (home.0.path(), Command::new(MCPBELT));
    std::fs::write(folder.join("browser"), "#!/bin/sh\necho \"$1\" >\"$HOME/opened\"\n").unwrap();
    std::fs::set_permissions(folder.join("browser"), PermissionsExt::from_mode(0o700)).unwrap();
    command.args(["login", "--json"]).args(arguments).env_clear().current_dir(folder);
    command.envs(["HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"].map(|name| (name, folder)));
    command.env("MCPBELT_CREDENTIALS", "credentials.json").env("BROWSER", folder.join("browser"));
    command
}

/// Runs it, while `user` logs in at the address that it prints.
fn attend(runtime: &Runtime, command: &mut Command, user: &str, way: Return) -> Ran {
    let command = command.stdin(Pipe::piped()).stdout(Pipe::piped()).stderr(Pipe::piped());
    let mut child = command.spawn().unwrap();
    let (mut said, mut stderr) = (String::new(), BufReader::new(child.stderr.take().unwrap()));
    while !said.contains("\nhttp") {
        assert!(stderr.read_line(&mut said).unwrap() > 0, "{said}");
    }
    let back = runtime.block_on(browser::log_in(said.lines().last().unwrap(), user)).unwrap();
    let mut stdin = child.stdin.take().unwrap();
    match way {
        Return::ToLoopback => runtime.block_on(browser::come_back(&back)).unwrap(),
        Return::ByPasting => write!(stdin, "oops\n  {back} \r\n").unwrap(),
    }
    stderr.read_to_string(&mut said).unwrap();
    Ran(std::process::Output { stderr: said.into(), ..child.wait_with_output().unwrap() })
}

fn stored(home: &Home, account: &str) -> Value {
    let file: Value = serde_json::from_str(&home.read("credentials.json").unwrap()).unwrap();
    let login = file["accounts"][account].as_object().unwrap().values().next().unwrap();
    serde_json::from_str::<Value>(login.as_str().unwrap()).unwrap()["login"]["tokens"].take()
}

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn people_log_in_step_up_and_log_out() {
    let (runtime, issuer) = (Runtime::new().unwrap(), Issuer::start(600).unwrap());
    let home = home_with(json!({"url": guarded(&runtime, &issuer.url())}));
    let whoami = |account| home.run(&["call", "wiki/whoami", "--account", account]);

    let mut over_ssh = login(&home, &["wiki", "--account", "bob", "--client-id", "app"]);
    let over_ssh = over_ssh.env("SSH_CONNECTION", "yes").env_remove("BROWSER");
    let bob = attend(&runtime, over_ssh, "Bob", Return::ByPasting);
    bob.failed(0, "that is not the address");
    assert!(!String::from_utf8_lossy(&bob.0.stderr).contains("no browser could be started"));
    whoami("default").failed(4, "mcpbelt login wiki");

    let ada = attend(&runtime, &mut login(&home, &["wiki"]), "Ada", Return::ToLoopback);
    assert_eq!(
        (&ada.json()["issuer"], &ada.json()["renews"]),
        (&json!(issuer.url()), &json!(true))
    );
    assert!(home.read("opened").unwrap().starts_with(&issuer.url()));
    assert_eq!([whoami("default").stdout(), whoami("bob").stdout()], ["Ada\n", "Bob\n"]);
    for token in ["access", "refresh"].map(|name| stored(&home, "default")[name].take()) {
        assert!(!format!("{ada:?}").contains(token.as_str().unwrap()));
    }

    home.run(&["call", "wiki/erase"]).failed(4, "needs the scope `tools:write`");
    let wider = attend(&runtime, &mut login(&home, &[]), "Ada", Return::ToLoopback);
    assert_eq!(wider.json()["scopes"], json!(["tools:read", "tools:write"]));
    assert_eq!(home.run(&["call", "wiki/erase"]).stdout(), "Erased.\n");

    assert_eq!(home.run(&["logout", "wiki", "--json"]).json()["status"], "revoked");
    whoami("default").failed(4, "mcpbelt login wiki");
    assert_eq!(whoami("bob").stdout(), "Bob\n");
}

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn a_running_gateway_picks_up_a_login_and_a_wider_one() {
    let (runtime, issuer) = (Runtime::new().unwrap(), Issuer::start(600).unwrap());
    let home = home_with(json!({"url": guarded(&runtime, &issuer.url())}));
    let host = runtime.block_on(host(&home));
    let call = |name: &str| {
        let called = async { host.call_tool("call_destructive_tool", json!({"name": name})).await };
        runtime.block_on(called).unwrap().text()
    };
    for (tool, expected) in [("wiki/whoami", "Ada"), ("wiki/erase", "Erased.")] {
        let refusal = call(tool);
        assert!(refusal.contains("Run `mcpbelt login wiki`."), "{refusal}");
        attend(&runtime, &mut login(&home, &[]), "Ada", Return::ToLoopback).stdout();
        assert_eq!(call(tool), expected);
    }
}

/// This issuer ends a login whose refresh token is spent twice.
#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn processes_share_a_rotating_refresh_token_until_it_is_revoked() {
    let (runtime, issuer) = (Runtime::new().unwrap(), Issuer::start(4).unwrap());
    let home = home_with(json!({"url": guarded(&runtime, &issuer.url()), "oauth": {"dpop": true}}));
    let done = attend(&runtime, &mut login(&home, &["--no-browser"]), "Ada", Return::ToLoopback);
    assert_eq!((done.json()["dpop"].as_bool(), home.read("opened")), (Some(true), None));
    for _ in 0..3 {
        let before = stored(&home, "default")["refresh"].take();
        std::thread::sleep(Duration::from_secs(2));
        std::thread::scope(|threads| {
            for _ in 0..6 {
                threads.spawn(|| assert_eq!(home.run(&["call", "whoami"]).stdout(), "Ada\n"));
            }
        });
        let after = stored(&home, "default")["refresh"].take();
        assert!(after.is_string() && after != before);
    }

    let copy = home.read("credentials.json").unwrap();
    home.run(&["logout"]).stdout();
    std::fs::write(home.0.path().join("credentials.json"), copy).unwrap();
    std::thread::sleep(Duration::from_secs(2));
    home.run(&["call", "whoami"]);
    assert_eq!(stored(&home, "default")["refresh"], Value::Null);
}

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn programs_need_no_login() {
    let (runtime, issuer) = (Runtime::new().unwrap(), Issuer::start(600).unwrap());
    let url = guarded(&runtime, &issuer.url());
    let call = |mut oauth: Value| {
        (oauth["grant"], oauth["issuer"]) = ("client_credentials".into(), issuer.url().into());
        let home = home_with(json!({"url": url, "oauth": oauth}));
        Ran(home.command(&["call", "whoami"]).env("SECRET", Issuer::ROBOT_SECRET).output().unwrap())
    };
    let key = format!("{{file:{}}}", issuer.signer_key().display());
    assert_eq!(call(json!({"clientId": "robot", "clientSecret": "${SECRET}"})).stdout(), "robot\n");
    assert_eq!(
        call(json!({"clientId": "signer", "privateKey": key, "dpop": true})).stdout(),
        "signer\n"
    );
    call(json!({"clientId": "robot", "clientSecret": "wrong"})).failed(4, "invalid_client");
}

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn programs_step_up_by_themselves_in_both_eras() {
    let (runtime, issuer) = (Runtime::new().unwrap(), Issuer::start(600).unwrap());
    let robot = Credentials::secret("robot", Issuer::ROBOT_SECRET);
    let remote = Http::new(guarded(&runtime, &issuer.url()));
    let remote =
        remote.oauth(|oauth| oauth.issuer(issuer.url()).client(robot).client_credentials());
    for era in [Era::Modern, Era::Legacy] {
        let erased = runtime.block_on(async {
            Client::builder().era(era).connect(remote.clone()).await?.call_tool("erase", ()).await
        });
        assert_eq!(erased.unwrap().text(), "Erased.", "{era:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs packages from npm: use conformance/run"]
fn without_a_keyring_a_login_goes_in_a_private_file() {
    let (runtime, issuer) = (Runtime::new().unwrap(), Issuer::start(600).unwrap());
    let home = home_with(json!({"url": guarded(&runtime, &issuer.url())}));
    let (mut command, no_bus) =
        (login(&home, &[]), format!("unix:path={}/none", home.0.path().display()));
    command.env_remove("MCPBELT_CREDENTIALS").env("DBUS_SESSION_BUS_ADDRESS", no_bus);
    attend(&runtime, &mut command, "Ada", Return::ToLoopback)
        .failed(0, "no keyring has taken the login");
    let file = home.0.path().join("mcpbelt/credentials.json");
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    let called = home.command(&["call", "whoami"]).env_remove("MCPBELT_CREDENTIALS").output();
    assert_eq!(Ran(called.unwrap()).stdout(), "Ada\n");
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn a_person_logs_in_and_out_on_the_previews_page() {
    let (runtime, issuer) = (Runtime::new().unwrap(), Issuer::start(600).unwrap());
    let preview = crate::preview::Preview::of(json!({"url": guarded(&runtime, &issuer.url())}));
    crate::preview::play("inspector.js", &["login", &preview.url]);
}
