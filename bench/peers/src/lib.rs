//! The accept loop that the peers share: bare hyper, with `TCP_NODELAY`.

use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::HttpService;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

/// Any failure.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// Serves HTTP/1.1 on `address` until the process is ended.
pub async fn serve<S>(address: &str, service: S) -> Result<(), Error>
where
    S: HttpService<Incoming, Future: Send, ResBody: Send> + Clone + Send + 'static,
    <S::ResBody as Body>::Data: Send,
    <S::ResBody as Body>::Error: Into<Error>,
{
    let listener = TcpListener::bind(address).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()));
    }
}
