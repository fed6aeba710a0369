//! Accepts connections. axum's own loop has no timer, so a client that stalls in its headers would be waited for for ever.

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use std::{pin::pin, time::Duration};
use tokio::{net::TcpListener, sync::watch};

/// It also ends a connection that is idle for so long.
const HEADER_TIME: Duration = Duration::from_secs(20);

/// After `shutdown`, each connection finishes its request. It returns when the last has.
pub(crate) async fn serve(mut listener: TcpListener, router: Router, shutdown: impl Future<Output = ()>) {
    let (mut shutdown, closing) = (pin!(shutdown), watch::Sender::new(()));
    loop {
        let (socket, _) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            () = &mut shutdown => break,
        };
        // A token is a small write, and must not wait for the next.
        socket.set_nodelay(true).ok();
        let (service, mut closing) = (TowerToHyperService::new(router.clone()), closing.subscribe());
        tokio::spawn(async move {
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME);
            let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
            tokio::select! {
                _ = connection.as_mut() => return,
                _ = closing.changed() => connection.as_mut().graceful_shutdown(),
            }
            connection.await.ok();
        });
    }
    drop(listener);
    closing.send_replace(());
    closing.closed().await;
}
