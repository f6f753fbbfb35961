//! `preview`: a page on loopback from which to try all that one server has, and see every message.
//!
//! The calls run here, and the page only shows them, so they outlive a reload. There are two
//! listeners, since a view has to be framed by an origin other than the page's.

mod calls;
mod clock;
mod command_line;
mod connection;
mod field_order;
mod history;
mod host_profile;
mod lists;
mod messages;
mod orders;
mod origin;
mod policy;
mod sandbox;
mod site;
mod state;
mod views;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};

use self::connection::{Link, Wanted};
pub use self::messages::Peer;
pub use self::state::Build;
use self::state::SharedState;
use crate::failure::Failure;
use crate::output::{Output, warn};
use crate::signals::interruptible;
use crate::target::Target;

#[derive(Clone, Copy)]
struct Addresses {
    page: SocketAddr,
    sandbox: SocketAddr,
}

/// All that is behind the page.
pub struct Preview {
    addresses: Addresses,
    state: SharedState,
    wanted: watch::Sender<Wanted>,
    link: watch::Sender<Link>,
    lists_are_stale: Notify,
}

pub async fn run(target: Target) -> Result<(), Failure> {
    target.reach.as_ref().map_err(|failure| target.label_failure(failure.clone()))?;
    let (preview, serving) = Preview::listen().await?;
    preview.connect_to(target);
    let served = interruptible(serving).await;
    preview.close().await;
    served
}

impl Preview {
    /// The future prints the page's address, and serves until it is dropped.
    pub async fn listen() -> Result<(Arc<Self>, impl Future<Output = Result<(), Failure>>), Failure>
    {
        let ((pages, page), (sandboxes, sandbox)) = (listen().await?, listen().await?);
        let (addresses, token) = (Addresses { page, sandbox }, token()?);
        let preview = Arc::new(Self {
            addresses,
            state: SharedState::default(),
            wanted: watch::Sender::default(),
            link: watch::Sender::default(),
            lists_are_stale: Notify::new(),
        });
        let served = preview.clone();
        let serving = async move {
            Output::new(false).line(&format!("http://{page}/{token}/"))?;
            warn(
                "Open that address in a browser. Whoever has it can call the tools. Ctrl-C ends this.",
            );
            let pages = axum::serve(pages, site::router(served.clone(), token)).into_future();
            let sandboxes = axum::serve(sandboxes, sandbox::router(addresses)).into_future();
            tokio::select! {
                ended = pages => ended.map_err(Failure::usage),
                ended = sandboxes => ended.map_err(Failure::usage),
                never = served.keep_connected() => match never {},
            }
        };
        Ok((preview, serving))
    }

    pub fn show_build(&self, build: Build) {
        self.state.change_status(|status| status.build = Some(build));
    }

    /// Shows where hosts can reach the server.
    pub fn show_endpoint(&self, url: String) {
        self.state.change_status(|status| status.endpoint = Some(url));
    }
}

async fn listen() -> Result<(TcpListener, SocketAddr), Failure> {
    let failed = |error| Failure::usage(format_args!("cannot listen on loopback: {error}"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    Ok((listener, address))
}

fn token() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(Failure::usage)?;
    Ok(data_encoding::HEXLOWER.encode(&bytes))
}
