//! The connection to Temporal, for those who hand runs over and for workers.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use temporalio_client::tonic::{self, Request};
use temporalio_client::{Client, ClientOptions, ConnectionOptions, RetryOptions, TlsOptions, WorkflowStartOptions};
use temporalio_common::protos::temporal::api::enums::v1::TaskQueueType;
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::RuntimeOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;
use toolcell_core::config::engine::EngineConfig;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Error, Result};

use crate::workflow::{RunWorkflow, Steps, Ticket};
use crate::{Settings, Signal, Work};

/// For connecting, and for each request but a worker's own.
const PATIENCE: Duration = Duration::from_secs(10);
/// A poll lasts a minute at most. Temporal lists a worker for five after its last.
const SILENT: Duration = Duration::from_secs(90);
/// The workflow's own steps are quick, and take no place of a run.
const WORKFLOW_TASKS: usize = 16;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A client for one project's task queue.
pub struct Temporal {
    client: Client,
    config: EngineConfig,
    home: String,
    task_queue: String,
}

impl Temporal {
    /// Fails if the server does not answer.
    pub async fn connect(Settings { config, api_key, home }: Settings) -> Result<Self> {
        // The SDK is built with no provider of its own.
        #[allow(deprecated, reason = "ring is the one provider that this workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let url = config.url().ok_or_else(|| Error::config("the config names no Temporal server"))?;
        let tls = (url.scheme() == "https").then(TlsOptions::default);
        let options = ConnectionOptions::new(url)
            .maybe_tls_options(tls)
            .maybe_api_key(api_key)
            // Balancing connects lazily, which would hide why a server cannot be reached.
            .dns_load_balancing(None)
            .retry_options(RetryOptions::builder().max_retries(4).build())
            .build();
        let client = ask(&config, Client::connect(options, ClientOptions::new(&config.namespace).build())).await?;
        let task_queue = config.task_queue.clone().unwrap_or_else(|| format!("toolcell-{home}"));
        Ok(Self { client, config, home, task_queue })
    }

    /// The queue's name.
    pub fn task_queue(&self) -> &str {
        &self.task_queue
    }

    /// How many workers have polled the queue lately, busy ones included.
    pub async fn workers(&self) -> Result<usize> {
        let request = DescribeTaskQueueRequest {
            namespace: self.config.namespace.clone(),
            task_queue: Some(TaskQueue { name: self.task_queue.clone(), ..TaskQueue::default() }),
            task_queue_type: TaskQueueType::Workflow.into(),
            ..DescribeTaskQueueRequest::default()
        };
        let mut service = self.client.connection().workflow_service();
        let queue = ask(&self.config, service.describe_task_queue(Request::new(request))).await?.into_inner();
        let since = (SystemTime::now() - SILENT).duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
        let polls = queue.pollers.iter().filter_map(|poller| poller.last_access_time.as_ref());
        Ok(polls.filter(|time| time.seconds >= since).count())
    }

    /// Signals the run's workflow, and starts one if it has none.
    pub async fn signal(&self, run: i64, signal: Signal) -> Result<()> {
        let (client, lease) = (&self.client, self.config.lease.0);
        let (id, ticket) = (format!("toolcell-{}-{run}", self.home), Ticket { home: self.home.clone(), run, lease });
        let options = WorkflowStartOptions::new(&self.task_queue, id).task_timeout(lease).build();
        let sent = async {
            match signal {
                Signal::GoOn => {
                    client.signal_with_start_workflow(RunWorkflow::run, ticket, RunWorkflow::go_on, (), options).await
                }
                Signal::Cancel => {
                    client.signal_with_start_workflow(RunWorkflow::run, ticket, RunWorkflow::cancel, (), options).await
                }
            }
        };
        ask(&self.config, sent).await.map(drop)
    }

    /// Takes runs from the queue until `stop`, and returns once `work` has let go of them all.
    pub async fn work(&self, work: Arc<dyn Work>, stop: &CancellationToken) -> Result<()> {
        let working = async {
            let runtime = Runtime::from_current_tokio(RuntimeOptions::builder().heartbeat_interval(None).build()?)?;
            let slots = TunerHolder::builder()
                .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_TASKS))
                .activity_task_slot_supplier(FixedSizeSlotSupplier::new(self.config.concurrency))
                .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
                .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
            let options = WorkerOptions::new(&self.task_queue)
                .deployment_options(WorkerDeploymentOptions::from_build_id(env!("CARGO_PKG_VERSION").into()))
                .tuner(slots.build())
                // A history is a few events, so no worker need keep one, and none is waited for once it is dead.
                .max_cached_workflows(0)
                .max_heartbeat_throttle_interval(self.config.lease.0 / 4)
                .register_activities(Steps { home: self.home.clone(), work })
                .register_workflow::<RunWorkflow>()?
                .build();
            let mut worker = Worker::new(&runtime, self.client.clone(), options)?;
            let (shut_down, mut running) = (worker.shutdown_handle(), Box::pin(worker.run()));
            if let Some(ended) = stop.run_until_cancelled(&mut running).await {
                return Ok(ended?);
            }
            shut_down();
            Ok::<_, Box<dyn std::error::Error>>(running.await?)
        };
        working.await.map_err(|cause| explain(&self.config, &*cause))
    }
}

async fn ask<T>(config: &EngineConfig, request: impl Future<Output = Result<T, impl Into<Cause>>>) -> Result<T> {
    let cause: Cause = match tokio::time::timeout(PATIENCE, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(cause)) => cause.into(),
        Err(_) => format!("it gave no answer within {} s", PATIENCE.as_secs()).into(),
    };
    Err(explain(config, &*cause))
}

fn explain(config: &EngineConfig, cause: &(dyn std::error::Error + 'static)) -> Error {
    use temporalio_client::errors::ClientConnectError;

    let root = std::iter::successors(Some(cause), |&cause| cause.source()).last().unwrap_or(cause);
    let status = match root.downcast_ref::<ClientConnectError>() {
        Some(ClientConnectError::SystemInfoCallError(status)) => Some(status),
        _ => root.downcast_ref::<tonic::Status>(),
    };
    let said = status.map_or_else(|| root.to_string(), |status| status.message().into());
    let place = config.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    let message = format!("cannot use Temporal at {place}: {}", one_line(&clip(&said, 500)));
    match status.map(tonic::Status::code) {
        Some(tonic::Code::NotFound) => Error::config(message).hint("create it, or correct `namespace` in [engine]"),
        Some(tonic::Code::Unauthenticated | tonic::Code::PermissionDenied) => {
            Error::config(message).hint("check `api_key` and `namespace` in [engine]")
        }
        _ => {
            let error = Error::new(Code::Storage, message).hint("start it, or correct `temporal` or `tls` in [engine]");
            Error { retryable: true, ..error }
        }
    }
}
