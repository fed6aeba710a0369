//! The OpenAI and Anthropic APIs on a local model whose output is constrained.
//!
//! Each API is read into one [`Ask`](ask::Ask), which is compiled off the async threads and joins the generator's batch.
//! What comes back is one stream of items, which each API writes in its own way.

mod anthropic;
mod ask;
mod compile;
mod connections;
mod engine;
mod fault;
mod fields;
mod guard;
mod metrics;
mod openai;
mod reply;
mod routes;
mod store;

pub use store::Store;

use sconce_candle::Generator;
use std::{io, path::PathBuf, sync::Arc};
use tokio::{net::TcpListener, sync::Semaphore};

/// How a server behaves. Start from the default, and set fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// What the APIs call the model.
    pub name: String,
    /// What requests must carry. It is needed on any address but loopback.
    pub api_key: Option<String>,
    /// The web pages that may call it, such as `https://example.org`.
    pub origins: Vec<String>,
    /// The schemas that requests can name.
    pub store: Store,
    /// The most requests that are running or waiting. Further ones get 429.
    pub queue: usize,
    /// The longest body. A longer one gets 413.
    pub body_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: "sconce".into(),
            api_key: None,
            origins: Vec::new(),
            store: Store::default(),
            queue: 256,
            body_bytes: 8 << 20,
        }
    }
}

/// Why a server cannot start, or stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Anyone on the network could use the model.
    #[error("{0} is not a loopback address, so an API key is needed")]
    NeedsKey(std::net::IpAddr),
    /// An origin is malformed.
    #[error("`{0}` is not an origin such as https://example.org")]
    Origin(String),
    /// A file of the store cannot be used.
    #[error("cannot use {}: {cause}", path.display())]
    Store {
        /// The file or the folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The socket failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

struct State {
    config: Config,
    compiler: compile::Compiler,
    engine: engine::Engine,
    places: Arc<Semaphore>,
    metrics: Arc<metrics::Metrics>,
}

/// A socket that is known to be safe to serve on. Binding comes first, since loading a model can take long.
pub struct Server {
    listener: TcpListener,
    config: Config,
}

impl Server {
    /// Fails if the address is not loopback and there is no API key.
    pub async fn bind(host: &str, port: u16, mut config: Config) -> Result<Self, Error> {
        // A header cannot carry whitespace at its ends.
        config.api_key = config.api_key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let addresses = Vec::from_iter(tokio::net::lookup_host((host, port)).await?);
        if let Some(open) = addresses.iter().find(|address| !address.ip().is_loopback() && config.api_key.is_none()) {
            return Err(Error::NeedsKey(open.ip()));
        }
        config.origins = config.origins.iter().map(|origin| guard::origin(origin)).collect::<Result<_, _>>()?;
        Ok(Self { listener: TcpListener::bind(&addresses[..]).await?, config })
    }

    /// The address that it listens on.
    pub fn address(&self) -> io::Result<std::net::SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `shutdown` is done, and then finishes the requests that are under way.
    pub async fn serve(
        self,
        generator: Generator,
        shutdown: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), Error> {
        let (Self { listener, config }, metrics) = (self, Arc::new(metrics::Metrics::new()));
        let (compiler, places) = (
            compile::Compiler::new(generator.model().clone()),
            Arc::new(Semaphore::new(config.queue.min(Semaphore::MAX_PERMITS))),
        );
        let state =
            State { config, compiler, engine: engine::Engine::start(generator, metrics.clone())?, places, metrics };
        connections::serve(listener, routes::router(Arc::new(state)), shutdown).await;
        Ok(())
    }
}
