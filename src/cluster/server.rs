//! The connection to a NATS server, and what tearline keeps there.

use super::access::ServerAccess;
use super::error::{ClusterError, Result, cannot};
use super::wire;
use crate::model::Digest;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::object_store::{self, ObjectMetadata, ObjectStore};
use async_nats::jetstream::stream::{self, RetentionPolicy};
use async_nats::jetstream::{self};
use async_nats::{Client, ConnectErrorKind, Event, ServerAddr, ServerError};
use bytes::Bytes;
use std::sync::{Arc, LazyLock, OnceLock, mpsc};
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::runtime::Runtime;

pub(super) const QUEUE: &str = "TEARLINE_PIECES";
const BUCKET: &str = "tearline";

/// A piece goes to another worker when its own has been silent for this long.
pub(super) const ACK_WAIT: Duration = Duration::from_secs(3);

/// What a killed coordinator leaves behind is gone after this long. A live one publishes it again.
const EXPIRY: Duration = Duration::from_secs(3600);

const MOST_OBJECT_BYTES: u64 = 4 << 30;
const CHUNK_BYTES: usize = 128 << 10;

/// How a message starts: its contents follow, or the name of the object that has them.
const INLINE: u8 = 0;
const STORED: u8 = 1;

#[derive(Clone)]
pub struct Server {
    pub(super) client: Client,
    pub(super) jetstream: jetstream::Context,
    pub(super) runtime: &'static Runtime,
    /// Its host and port.
    pub address: String,
    /// The first thing that the server did not permit. It tells of this apart from any request.
    denial: Arc<OnceLock<String>>,
}

impl Server {
    /// Once connected, it connects again for as long as it takes.
    pub fn connect(access: &ServerAccess) -> Result<Self> {
        // It outlives its users, since a runtime cannot be dropped by a task of the pipeline's.
        static RUNTIME: LazyLock<std::io::Result<Runtime>> =
            LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build());
        let runtime = RUNTIME.as_ref().map_err(cannot("start the network's threads"))?;
        let url = access.url.as_deref().ok_or_else(|| ClusterError("give the server with --nats URL".into()))?;
        if url.contains('@') {
            let problem = "the --nats URL has credentials, which other users could read in the list of processes; \
                           give them as $TEARLINE_NATS_TOKEN, or $TEARLINE_NATS_USER and $TEARLINE_NATS_PASSWORD";
            return Err(ClusterError(problem.into()));
        }
        let place: ServerAddr = url.parse().map_err(cannot("use --nats"))?;
        if place.host().is_empty() {
            return Err(ClusterError("the --nats URL names no host".into()));
        }
        let address = format!("{}:{}", place.host(), place.port());
        let options = access.options()?;
        let denial = Arc::new(OnceLock::new());
        let heard = denial.clone();
        let options = options.event_callback(move |event| {
            if let Event::ServerError(ServerError::Other(text)) = event
                && text.to_lowercase().contains("permissions violation")
            {
                heard.get_or_init(|| text);
            }
            async {}
        });
        runtime.block_on(async {
            let client = options.connect(place).await.map_err(|error| match error.kind() {
                ConnectErrorKind::AuthorizationViolation => ClusterError(format!(
                    "the NATS server at {address} refuses the credentials: the token, password or key is wrong or missing"
                )),
                _ => cannot(&format!("connect to the NATS server at {address}"))(error),
            })?;
            let server = Self { jetstream: jetstream::new(client.clone()), client, runtime, address, denial };
            server.permitting(server.set_up()).await??;
            Ok(server)
        })
    }

    pub(super) fn ensure_permitted(&self) -> Result<()> {
        let denied = |text| Err(ClusterError(format!("the NATS server at {} denies this user: {text}", self.address)));
        self.denial.get().map_or(Ok(()), denied)
    }

    /// What is denied gets no answer, so the work would wait for ever.
    pub(super) async fn permitting<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        loop {
            self.ensure_permitted()?;
            if let Ok(done) = tokio::time::timeout(Duration::from_millis(100), &mut work).await {
                return Ok(done);
            }
        }
    }

    /// Makes the queue and the bucket, unless they are there.
    pub(super) async fn set_up(&self) -> Result<()> {
        let doing = format!("use JetStream at {} (nats-server needs -js)", self.address);
        let queue = stream::Config {
            name: QUEUE.into(),
            subjects: vec![wire::subject("pieces", "*")],
            retention: RetentionPolicy::WorkQueue,
            max_age: EXPIRY,
            ..Default::default()
        };
        self.jetstream.get_or_create_stream(queue).await.map_err(cannot(&doing))?;
        if self.bucket().await.is_err() {
            let bucket = object_store::Config { bucket: BUCKET.into(), max_age: EXPIRY, ..Default::default() };
            self.jetstream.create_object_store(bucket).await.map_err(cannot(&doing))?;
        }
        Ok(())
    }

    pub(super) async fn bucket(&self) -> Result<ObjectStore> {
        self.jetstream.get_object_store(BUCKET).await.map_err(cannot("open the object store"))
    }

    /// Each run has a consumer of its own, from which only the workers that fit it pull.
    pub(super) async fn make_consumer(&self, run: Digest) -> Result<PullConsumer> {
        let config = pull::Config {
            durable_name: Some(run.to_string()),
            filter_subject: wire::subject("pieces", run),
            ack_wait: ACK_WAIT,
            max_ack_pending: -1,
            max_waiting: 1 << 16,
            inactive_threshold: EXPIRY,
            ..Default::default()
        };
        self.jetstream.create_consumer_on_stream(config, QUEUE).await.map_err(cannot("make the run's consumer"))
    }

    pub(super) async fn put(&self, name: &str, mut bytes: &[u8]) -> Result<()> {
        let chunk_size = Some(self.most_inline_bytes().min(CHUNK_BYTES));
        let object = ObjectMetadata { chunk_size, ..name.into() };
        self.bucket().await?.put(object, &mut bytes).await.map(drop).map_err(cannot("publish to the object store"))
    }

    pub(super) async fn get(&self, name: &str) -> Result<Vec<u8>> {
        let object = self.bucket().await?.get(name).await.map_err(cannot("find an object"))?;
        let mut bytes = Vec::new();
        let mut object = object.take(MOST_OBJECT_BYTES);
        let patience = Duration::from_secs(30);
        // A server that restarts in the middle sends no more.
        while tokio::time::timeout(patience, object.read_buf(&mut bytes))
            .await
            .map_err(cannot("read an object"))?
            .map_err(cannot("read an object"))?
            > 0
        {}
        Ok(bytes)
    }

    fn most_inline_bytes(&self) -> usize {
        self.client.server_info().max_payload / 2
    }

    /// A message for some bytes. Those that pass the server's limit go through the object store.
    pub(super) async fn wrap(&self, run: Digest, bytes: &[u8]) -> Result<Bytes> {
        if bytes.len() < self.most_inline_bytes() {
            return Ok([&[INLINE], bytes].concat().into());
        }
        let name = format!("{run}-{}", Digest::of(&bytes));
        self.put(&name, bytes).await?;
        Ok([&[STORED], name.as_bytes()].concat().into())
    }

    pub(super) async fn unwrap(&self, message: &[u8]) -> Result<Vec<u8>> {
        match message {
            [INLINE, bytes @ ..] => Ok(bytes.into()),
            [STORED, name @ ..] => self.get(&String::from_utf8_lossy(name)).await,
            _ => Err(ClusterError("a message is malformed".into())),
        }
    }

    /// Waits a little for a task, from any thread.
    pub(super) fn finish(&self, task: impl Future<Output = ()> + Send + 'static) {
        let (done, wait) = mpsc::channel();
        self.runtime.spawn(async move {
            task.await;
            done.send(()).ok();
        });
        wait.recv_timeout(Duration::from_secs(2)).ok();
    }
}
