//! The settings of a deployment, from code and from the environment.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use mcpbelt_core::JsonObject;

use super::Server;
use crate::base::variables::{
    ALLOWED_ORIGINS, DEPLOYMENT, LAMBDA_API, LAMBDA_MEMORY, LEGACY, LISTEN, PUBLIC_URL, ROLE,
    SECRET, STORE, STREAMING, TASK_WAIT, TIMELINE, TRUST_PROXY, Vars, check_spelling, list,
};
use crate::base::{Error, NEEDS_A_STORE};
use crate::extensions::tasks::Role;
use crate::store::{Driver, Given, Location, Scheduler, Store};

impl Server {
    /// Makes `run` serve HTTP on this address instead of stdio. One without a port takes that from
    /// `PORT`. `MCPBELT_LISTEN`.
    #[must_use]
    pub fn listen(self, address: impl Into<String>) -> Self {
        self.edit(|server| server.listen = Some(address.into()))
    }

    /// Where tasks are kept: `sqlite:PATH`, `postgres://…` or, for a test, `sqlite::memory:`. By
    /// default a SQLite file in the user's state folder. `MCPBELT_STORE`.
    pub fn store_at(self, address: &str) -> Result<Self, Error> {
        self.set(STORE, |server| {
            let location = Location::parse(address, &server.store.drivers)
                .map_err(|error| error.to_string())?;
            server.store.given = Some(Given::Address(location));
            Ok(())
        })
    }

    /// Lets `MCPBELT_STORE`, and a later [`store_at`](Self::store_at), name a store that `driver` opens.
    #[must_use]
    pub fn store_driver(self, driver: impl Driver) -> Self {
        self.edit(|server| server.store.drivers.push(Arc::new(driver)))
    }

    /// Keeps tasks in a [`Store`] of your own, or in one that is already open.
    #[must_use]
    pub fn store(self, store: Arc<dyn Store>) -> Self {
        self.edit(|server| server.store.given = Some(Given::Own(store)))
    }

    /// Tells `scheduler` whenever there will be work due, for a host where no process keeps running
    /// with a timer of its own. It answers with [`drain`](Self::drain).
    #[must_use]
    pub fn scheduler(self, scheduler: Arc<dyn Scheduler>) -> Self {
        self.edit(|server| server.store.scheduler = Some(scheduler))
    }

    /// The name under which replicas share tasks, and other programs in the same store do not. By
    /// default the server's name and, under `run` or `with_env`, a digest of the program's
    /// arguments; otherwise, in the default store, of its file's name. `MCPBELT_DEPLOYMENT`.
    ///
    /// Name it in production. Without a name, a server whose arguments or folder have changed does
    /// not start while its [given store](Self::store_at) has its earlier, unfinished tasks.
    pub fn deployment(self, name: &str) -> Result<Self, Error> {
        self.set(DEPLOYMENT, |server| {
            if !(1..=200).contains(&name.len()) || name.contains(char::is_control) {
                return Err("a name has 1 to 200 bytes, on one line".into());
            }
            server.store.deployment = Some(name.to_owned());
            Ok(())
        })
    }

    /// Whether the process serves, runs tasks, or both. `MCPBELT_ROLE`.
    #[must_use]
    pub fn role(self, role: Role) -> Self {
        self.edit(|server| server.role = role)
    }

    /// How long a request of a client without the Tasks extension follows its task, before it says
    /// that the work is not finished. `None` is for ever. By default 45 seconds, or less where the
    /// platform ends requests sooner. `MCPBELT_TASK_WAIT`, as `2s` or `forever`.
    #[must_use]
    pub fn task_wait(self, wait: impl Into<Option<Duration>>) -> Self {
        self.edit(|server| server.task_wait = wait.into())
    }

    /// Shows each task's latest 200 runs, steps, retries and sleeps to its caller, for `mcpbelt preview`.
    /// It is for development: callers then read the steps' keys, and the errors that are retried.
    /// `MCPBELT_TIMELINE`.
    #[must_use]
    pub fn timeline(self, is_kept: bool) -> Self {
        self.edit(|server| server.keeps_timeline = is_kept)
    }

    /// The endpoint's URL as clients see it. Its host and origin are accepted, and it is the
    /// audience of access tokens. `MCPBELT_PUBLIC_URL`.
    pub fn public_url(self, url: &str) -> Result<Self, Error> {
        self.set(PUBLIC_URL, |server| server.http.site.set_public_url(url))
    }

    /// Lets web pages from this origin, such as `https://app.example.com`, call the server.
    /// `MCPBELT_ALLOWED_ORIGINS`, separated by commas.
    pub fn allow_origin(self, origin: &str) -> Result<Self, Error> {
        self.set(ALLOWED_ORIGINS, |server| server.http.site.allow_origin(origin))
    }

    /// Accepts any `Host`, for a server behind a proxy that rewrites it. `MCPBELT_TRUST_PROXY`.
    #[must_use]
    pub fn trust_proxy(self, trust: bool) -> Self {
        self.edit(|server| server.http.site.trust_proxy = trust)
    }

    /// Whether clients that open with `initialize` (2024-11-05 to 2025-11-25) are served too, as
    /// they are by default. `MCPBELT_LEGACY`.
    #[must_use]
    pub fn legacy(self, serve: bool) -> Self {
        self.edit(|server| server.legacy = serve)
    }

    /// Says that the process may be frozen or ended after any reply, as on Vercel. On Lambda and
    /// on Workers this is known already.
    ///
    /// It then runs tasks only in a request that follows one, in [`drain_until`](Self::drain_until)
    /// and in the invocations of [`into_function`](Self::into_function). It finishes what it has to tell
    /// other replicas before it replies, needs a shared secret to ask questions, and accepts any
    /// `Host`, since the platform has routed by that. It fails if the store is SQLite.
    pub fn serverless(self) -> Result<Self, Error> {
        if self.0.config.store.is_on_this_host() {
            return Err(Error::Setting {
                name: STORE,
                problem: format!("SQLite cannot work here: {NEEDS_A_STORE}"),
            });
        }
        let server = self.trust_proxy(true).edit(|server| server.is_serverless = true);
        server.check_protection().map(|()| server)
    }

    /// Whether what is in front of the server passes a reply on piece by piece. If not, each reply
    /// is plain JSON, with no progress, and subscriptions are refused. By default it does, except on
    /// Lambda. `MCPBELT_STREAMING`.
    #[must_use]
    pub fn streaming(self, streams: bool) -> Self {
        self.edit(|server| server.http.streams = Some(streams))
    }

    /// Whether the server publishes its card at `<endpoint>/server-card`, and a catalog at
    /// `/.well-known/ai-catalog.json` and `/.well-known/ard.json`, as it does by default.
    /// **Experimental**, as their specifications are.
    #[must_use]
    pub fn card(self, publish: bool) -> Self {
        self.edit(|server| server.http.hides_card = !publish)
    }

    /// Puts what an extension needs before a connection, such as public keys, in the
    /// [card](Self::card)'s `extensionsInfo`. Anyone can read it.
    #[must_use]
    pub fn card_extension_info(self, extension: impl Into<String>, info: JsonObject) -> Self {
        self.edit(|server| drop(server.http.extensions_info.insert(extension.into(), info.into())))
    }

    /// Applies the `MCPBELT_*` variables over what the code has set. `run` does this itself.
    pub fn with_env(self) -> Result<Self, Error> {
        check_spelling(&Vec::from_iter(env::vars_os().map(|it| it.0.display().to_string())))?;
        let arguments = env::args_os().skip(1).collect();
        let server = self.edit(|server| server.store.arguments = Some(arguments));
        server.with(Vars(&|name| env::var_os(name)))
    }

    /// As [`with_env`](Self::with_env), for a platform that has bindings and no environment. On
    /// Cloudflare Workers use `WorkerService`, which also notices when they change.
    pub fn with_vars(self, get: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        self.with(Vars(&|name| get(name).map(Into::into)))
    }

    fn with(mut self, vars: Vars) -> Result<Self, Error> {
        self = self.with_protection(vars)?;
        if let Some(address) = vars.get(LISTEN)? {
            self = self.listen(address);
        }
        if let Some(keys) = vars.get(SECRET)? {
            self = self.secret(&keys)?;
        } else if vars.0(SECRET).is_some() {
            let problem =
                "it is empty, and so nothing would be sealed with it; set it, or unset it";
            return Err(Error::Setting { name: SECRET, problem: problem.into() });
        }
        if let Some(address) = vars.get(STORE)? {
            self = self.store_at(&address)?;
        }
        if let Some(name) = vars.get(DEPLOYMENT)? {
            self = self.deployment(&name)?;
        }
        if let Some(role) = vars.get(ROLE)? {
            self = self.role(match role.to_ascii_lowercase().as_str() {
                "all" => Role::All,
                "serve" => Role::Serve,
                "work" => Role::Work,
                "drain" => Role::Drain,
                _ => {
                    let problem = format!("`{role}` is not `all`, `serve`, `work` or `drain`");
                    return Err(Error::Setting { name: ROLE, problem });
                }
            });
        }
        if let Some(wait) = vars.get(TASK_WAIT)? {
            self = self.task_wait(parse_wait(&wait)?);
        }
        if let Some(is_kept) = vars.flag(TIMELINE)? {
            self = self.timeline(is_kept);
        }
        if let Some(url) = vars.get(PUBLIC_URL)? {
            self = self.public_url(&url)?;
        }
        if let Some(origins) = vars.get(ALLOWED_ORIGINS)? {
            self = list(&origins).try_fold(self, Self::allow_origin)?;
        }
        #[cfg(feature = "webhooks")]
        if let Some(prefixes) = vars.get(crate::base::variables::WEBHOOK_ALLOW)? {
            self = list(&prefixes).try_fold(self, Self::allow_webhooks)?;
        }
        if let Some(trust) = vars.flag(TRUST_PROXY)? {
            self = self.trust_proxy(trust);
        }
        if let Some(serve) = vars.flag(LEGACY)? {
            self = self.legacy(serve);
        }
        if let Some(streams) = vars.flag(STREAMING)? {
            self = self.streaming(streams);
        }
        if let Some(mib) = vars.get(LAMBDA_MEMORY)?.and_then(|mib| mib.parse().ok()) {
            self = self.limits(|limits| limits.fit_into(mib));
        }
        if self.0.config.is_serverless || vars.get(LAMBDA_API)?.is_some() {
            self = self.serverless()?;
        }
        self.check_protection().map(|()| self)
    }
}

fn parse_wait(text: &str) -> Result<Option<Duration>, Error> {
    if text.eq_ignore_ascii_case("forever") {
        return Ok(None);
    }
    // `humantime` reads `M` as months, and nobody who types `2M` means that.
    humantime::parse_duration(&text.to_ascii_lowercase()).map(Some).map_err(|_| Error::Setting {
        name: TASK_WAIT,
        problem: format!("`{text}` is neither a time with its unit, such as `45s`, nor `forever`"),
    })
}
