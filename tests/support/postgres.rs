//! A real PostgreSQL on a free loopback port, with pgvector. Its superuser `postgres` needs no password.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::until;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub port: u16,
    folder: TempDir,
    server: Option<Child>,
}

/// A program that `.ci/install-services` has installed.
pub fn service(program: &str) -> Command {
    let counterparts = std::env::var("TOOLCELL_COUNTERPARTS").expect("set TOOLCELL_COUNTERPARTS, as .ci/run does");
    Command::new(Path::new(&counterparts).join("services/env/bin").join(program))
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Postgres {
    pub fn start() -> Self {
        let mut postgres = Self::init();
        postgres.boot();
        postgres
    }

    /// Quicker, for a test that does not crash it.
    pub fn unsynced() -> Self {
        let mut postgres = Self::init();
        std::fs::write(postgres.data().join("postgresql.auto.conf"), "fsync = off\nautovacuum = off").unwrap();
        postgres.boot();
        postgres
    }

    /// Not started yet, so that its files can be changed.
    pub fn init() -> Self {
        let postgres = Self { port: free_port(), folder: TempDir::new().unwrap(), server: None };
        postgres.hand_over(postgres.folder.path());
        let mut initdb = postgres.as_owner("initdb");
        let output = initdb.args(["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        postgres
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Makes a file or folder private to the server's user.
    pub fn hand_over(&self, path: &Path) {
        std::fs::set_permissions(path, PermissionsExt::from_mode(if path.is_dir() { 0o700 } else { 0o600 })).unwrap();
        if geteuid().is_root() {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    fn as_owner(&self, program: &str) -> Command {
        let mut command = service(program);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.folder.path()).arg("-D").arg(self.data());
        command
    }

    pub fn boot(&mut self) {
        let mut server = self.as_owner("postgres");
        server.args(["-h", "127.0.0.1", "-k", "", "-N", "400", "-p", &self.port.to_string()]).stderr(Stdio::null());
        self.server = Some(server.spawn().unwrap());
        until(|| {
            assert!(self.server.as_mut().unwrap().try_wait().unwrap().is_none(), "PostgreSQL did not start");
            self.try_psql("postgres", "SELECT 1").is_ok()
        });
    }

    /// Ends the server with no checkpoint, so that its next start is a recovery.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = kill_process(Pid::from_child(&server), Signal::QUIT);
            server.wait().unwrap();
        }
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }

    /// Runs SQL as the superuser, and gives a line for each row.
    #[track_caller]
    pub fn psql(&self, database: &str, sql: &str) -> String {
        self.try_psql(database, sql).unwrap()
    }

    fn try_psql(&self, database: &str, sql: &str) -> Result<String, String> {
        let output = service("psql").args([&self.url(database), "-XqAtc", sql]).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap().trim_end().to_owned();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
