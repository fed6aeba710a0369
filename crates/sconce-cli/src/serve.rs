//! `sconce serve`.

use crate::{
    failure::{Failure, notice},
    interrupt::{interrupted, runtime},
    model,
};
use sconce_server::{Config, Error, Server, Store};
use std::{num::NonZeroUsize, path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Arguments {
    /// The address to listen on. Any but loopback needs an API key
    #[arg(long, value_name = "H", default_value = "127.0.0.1")]
    host: String,
    /// The port. 0 takes a free one
    #[arg(long, value_name = "P", default_value_t = 8000)]
    port: u16,
    /// What requests must carry, as a bearer token or as x-api-key
    #[arg(long, value_name = "KEY", env = "SCONCE_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// A web page that may call the server, such as https://example.org. Give it once for each
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// A folder of schemas, NAME@VERSION.json or NAME/VERSION.json, that requests can name
    #[arg(long, value_name = "DIR")]
    schemas: Option<PathBuf>,
    /// The most requests that are running or waiting [default: 256]
    #[arg(long, value_name = "N")]
    queue: Option<NonZeroUsize>,
    /// The longest body of a request [default: 8388608]
    #[arg(long, value_name = "N")]
    body_bytes: Option<NonZeroUsize>,
    #[command(flatten)]
    model: model::Arguments,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let (mut config, runtime) = (Config::default(), runtime()?);
    (config.name, config.api_key, config.origins) =
        (arguments.model.name(), arguments.api_key.clone(), arguments.allow_origin.clone());
    config.store =
        arguments.schemas.as_deref().map(Store::open).transpose().map_err(Failure::usage)?.unwrap_or_default();
    config.queue = arguments.queue.map_or(config.queue, usize::from);
    config.body_bytes = arguments.body_bytes.map_or(config.body_bytes, usize::from);
    let server =
        runtime.block_on(Server::bind(&arguments.host, arguments.port, config)).map_err(|error| match error {
            Error::NeedsKey(_) => Failure::usage(format!("{error}: set SCONCE_API_KEY, or give --api-key")),
            Error::Io(_) => {
                Failure::running(format!("cannot listen on port {} of {}: {error}", arguments.port, arguments.host))
            }
            _ => Failure::usage(error),
        })?;
    let (generator, address) =
        (arguments.model.load(&arguments.model.open()?)?, server.address().map_err(Failure::running)?);
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let signals = async {
        // The signals are caught from the first poll on, so a script that has seen this line can send one.
        tokio::join!(biased; interrupted(), async { notice(format_args!("listening on http://{address}")) });
        notice("finishing the requests that are under way; interrupt again to stop now");
        stop.send(()).ok();
        interrupted().await;
    };
    let outcome = runtime.block_on(async {
        tokio::select! {
            served = server.serve(generator, async { _ = stopped.await }) => served.map_err(Failure::running),
            () = signals => Err(Failure::running("stopped with requests under way")),
        }
    });
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}
