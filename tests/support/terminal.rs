//! The binary on a pseudo-terminal, with a person to answer it.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::{Reply, until};

pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen `wait_for` has gone past.
    read: usize,
}

impl Terminal {
    /// Stdin and stderr are the terminal. Stdout stays a pipe, for the [`Reply`].
    pub fn start(command: Command) -> Self {
        Self::open(command, false)
    }

    /// Stdout is the terminal too.
    pub fn start_whole(command: Command) -> Self {
        Self::open(command, true)
    }

    fn open(mut command: Command, with_stdout: bool) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        fcntl_setfd(&master, FdFlags::CLOEXEC)
            .and_then(|()| grantpt(&master))
            .and_then(|()| unlockpt(&master))
            .unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = rustix::fs::open(ptsname(&master, vec![]).unwrap(), flags, Mode::empty()).unwrap();
        if with_stdout {
            command.stdout(device.try_clone().unwrap());
        }
        let child = command.env("TERM", "xterm").stdin(device.try_clone().unwrap()).stderr(device).spawn().unwrap();
        let (keyboard, screen) = (File::from(master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut piece) {
                shown.lock().unwrap().extend(&piece[..length]);
            }
        });
        Self { child, keyboard, screen, read: 0 }
    }

    /// Waits for `text` to appear, and returns all that appeared since the last wait.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        let mut new = String::new();
        until(|| {
            let screen = self.screen.lock().unwrap();
            new = String::from_utf8_lossy(&screen[self.read..]).into();
            new.contains(text).then(|| self.read = screen.len()).is_some()
        });
        new
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.keyboard, "{line}").unwrap();
    }

    /// Waits for a question about an effect, answers it, and returns what was shown.
    #[track_caller]
    pub fn answer(&mut self, line: &str) -> String {
        let shown = self.wait_for("[y/a/N]");
        self.type_line(line);
        shown
    }

    pub fn finish(self) -> Reply {
        Reply::of(self.child)
    }
}
