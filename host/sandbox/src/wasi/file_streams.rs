//! Streams over an open file. They are always ready, since the file layer never waits.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use toolcell_effects::files::Fault;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::filesystem::{OpenFile, error_code};

fn failed(fault: Fault) -> StreamError {
    match fault {
        Fault::Errno(errno) => StreamError::LastOperationFailed(error_code(errno).into()),
        Fault::Fatal(reason) => StreamError::Trap(reason.into()),
    }
}

pub struct Reader {
    pub file: Arc<OpenFile>,
    pub offset: u64,
}

impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let bytes = self.file.with(|view, handle| view.read(handle, self.offset, size)).map_err(failed)?;
        if bytes.is_empty() && size > 0 {
            return Err(StreamError::Closed);
        }
        self.offset = self.offset.saturating_add(bytes.len() as u64);
        Ok(bytes.into())
    }
}

#[async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {}
}

pub struct Writer {
    pub file: Arc<OpenFile>,
    /// `None` appends.
    pub offset: Option<u64>,
}

impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let written = self.file.with(|view, handle| match self.offset {
            Some(offset) => view.write(handle, offset, &bytes),
            None => view.append(handle, &bytes),
        });
        written.map_err(failed)?;
        self.offset = self.offset.map(|offset| offset.saturating_add(bytes.len() as u64));
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(1 << 20)
    }
}

#[async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {}
}
