//! Redis and pgvector, on the real servers.

mod caches;
mod connection;
mod memories;
mod pgvector;
mod sessions;

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::support::postgres::{free_port, service};
use crate::support::until;

/// A real Redis on a free loopback port. It keeps its data only when it is told to `SAVE`.
struct Redis {
    port: u16,
    folder: TempDir,
    server: Option<Child>,
}

impl Redis {
    fn start() -> Self {
        let mut redis = Self { port: free_port(), folder: TempDir::new().unwrap(), server: None };
        redis.boot(&[]);
        redis
    }

    fn boot(&mut self, options: &[&str]) {
        let mut server = service("redis-server");
        server.args(["--bind", "127.0.0.1", "--save", "", "--rdbcompression", "no", "--port", &self.port.to_string()]);
        self.server = Some(server.args(options).current_dir(&self.folder).stdout(Stdio::null()).spawn().unwrap());
        until(|| {
            assert!(self.server.as_mut().unwrap().try_wait().unwrap().is_none(), "Redis did not start");
            self.ask(&["PING"]) == "PONG"
        });
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.server.as_ref().unwrap()), signal).unwrap();
    }

    fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = server.kill();
            server.wait().unwrap();
        }
    }

    fn ask(&self, words: &[&str]) -> String {
        let output = service("redis-cli").args(["-p", &self.port.to_string()]).args(words).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// Whether any key or value has the text.
    fn holds(&self, text: &str) -> bool {
        assert_eq!(self.ask(&["SAVE"]), "OK");
        String::from_utf8_lossy(&std::fs::read(self.folder.path().join("dump.rdb")).unwrap()).contains(text)
    }

    /// `[store]` with this server, and a timeout that a loaded machine does not reach.
    fn store(&self) -> String {
        format!("[store]\nredis = 'redis://127.0.0.1:{}'\nredis_timeout = '50s'\n", self.port)
    }

    /// The same for replicas, which have a folder and a SQLite store each.
    fn shared(&self) -> String {
        self.store() + "redis_prefix = 'shop'\n"
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
