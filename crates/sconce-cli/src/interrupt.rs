//! Ctrl-C, and the signal with which a service is stopped.

use crate::failure::Failure;
use sconce_tools::run::CancellationToken;
use tokio::runtime::{Builder, Runtime};

/// What shells give for a process that Ctrl-C ended.
pub const STATUS: u8 = 130;

/// The model has the cores, and what is asynchronous needs little.
pub fn runtime() -> Result<Runtime, Failure> {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().map_err(Failure::running)
}

/// Waits for either. They are caught from the first poll on.
pub async fn interrupted() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        return tokio::select! { _ = terminate.recv() => {}, _ = tokio::signal::ctrl_c() => {} };
    }
    tokio::signal::ctrl_c().await.ok();
}

/// From now on, an interrupt cancels the token. A second one ends the process.
pub fn watch(runtime: &Runtime, token: &CancellationToken) {
    let cancel = token.clone();
    runtime.spawn(async move {
        interrupted().await;
        cancel.cancel();
        interrupted().await;
        std::process::exit(STATUS.into());
    });
}
