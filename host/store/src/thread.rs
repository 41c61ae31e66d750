//! A thread for a server's connections, which must outlive any caller's runtime and go on while callers are busy.

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use toolcell_core::{Code, Error, Result};

/// The thread's runtime, and what ends the thread when it is dropped.
pub fn start(name: &str) -> Result<(Handle, oneshot::Sender<()>)> {
    let no_thread = |cause| Error::new(Code::Limit, format!("cannot start the {name} thread: {cause}"));
    let ((alive, dropped), (started, runtime)) = (oneshot::channel(), std::sync::mpsc::channel());
    let thread =
        std::thread::Builder::new().name(name.into()).spawn(
            move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => drop((started.send(Ok(runtime.handle().clone())), runtime.block_on(dropped))),
                Err(cause) => drop(started.send(Err(cause))),
            },
        );
    Ok((thread.and_then(|_| runtime.recv().map_err(std::io::Error::other)?).map_err(no_thread)?, alive))
}
