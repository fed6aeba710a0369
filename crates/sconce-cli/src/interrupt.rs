//! Ctrl-C, the signal with which a service is stopped, and the one of a terminal that closes.

use crate::failure::Failure;
use sconce_tools::run::CancellationToken;
use tokio::runtime::{Builder, Runtime};

/// What shells give for a process that Ctrl-C ended.
pub const STATUS: u8 = 130;

/// The model has the cores, and what is asynchronous needs little.
pub fn runtime() -> Result<Runtime, Failure> {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().map_err(Failure::running)
}

/// Waits for either of the first two. They are caught from the first poll on.
pub async fn interrupted() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        return tokio::select! { _ = terminate.recv() => {}, _ = tokio::signal::ctrl_c() => {} };
    }
    tokio::signal::ctrl_c().await.ok();
}

/// `nohup` starts a process that way, and catching the signal would undo it.
#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe call reads how a signal is handled")]
fn ignores_hangups() -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only writes the present one there.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// A tool has a process group of its own, so the terminal's signal does not reach it.
async fn hung_up() {
    #[cfg(unix)]
    if !ignores_hangups()
        && let Ok(mut hangup) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())
    {
        hangup.recv().await;
        return;
    }
    std::future::pending().await
}

/// From now on, any of the three cancels the token. An interrupt after that ends the process.
pub fn watch(runtime: &Runtime, token: &CancellationToken) {
    let cancel = token.clone();
    runtime.spawn(async move {
        tokio::select! { () = interrupted() => {}, () = hung_up() => {} };
        cancel.cancel();
        interrupted().await;
        std::process::exit(STATUS.into());
    });
}
