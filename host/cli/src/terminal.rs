//! Asking the person at the terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use anstyle::Style;
use async_trait::async_trait;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags, open};
use rustix::termios::{LocalModes, OptionalActions, QueueSelector, tcflush, tcgetattr, tcsetattr, ttyname};
use tokio::sync::{Mutex, oneshot};
use toolcell_core::text::one_line;
use toolcell_core::{Answer, Approver, Question, Subject};

use crate::output::{BOLD, CYAN, DIM, GREEN, RED};

/// Parallel calls ask one after the other.
static ASKING: Mutex<()> = Mutex::const_new(());

pub struct Terminal {
    input: Arc<File>,
    screen: File,
}

impl Terminal {
    /// `None` when nobody is watching. Stdin may be a pipe, as in `cat x | toolcell ask`.
    pub fn open() -> Option<Self> {
        let copy =
            |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().ok().map(File::from).filter(File::is_terminal);
        let (input, screen) = match (copy(&io::stdin()), copy(&io::stderr())) {
            (Some(input), Some(screen)) => (input, screen),
            // Stdin may be open for reading only.
            (Some(input), None) => (input.try_clone().ok()?, controlling(&input).unwrap_or(input)),
            (None, Some(screen)) => (controlling(&screen)?, screen),
            (None, None) => return None,
        };
        Some(Self { input: input.into(), screen })
    }

    fn show(&self, text: &str) {
        let _ =
            self.screen.try_clone().and_then(|screen| anstream::AutoStream::auto(screen).write_all(text.as_bytes()));
    }

    /// Reads an answer to `prompt`. What was typed before it was shown is no answer, and is dropped.
    pub async fn line(&self, prompt: &str) -> Option<String> {
        tcflush(&*self.input, QueueSelector::IFlush).ok()?;
        self.next_line(prompt).await
    }

    /// Shows `prompt` and reads a line. `None` at the end of input. Dropping the future stops the reading.
    pub async fn next_line(&self, prompt: &str) -> Option<String> {
        self.show(prompt);
        let (input, (sender, line)) = (self.input.clone(), oneshot::channel());
        std::thread::spawn(move || {
            let (mut bytes, mut byte) = (vec![], [0]);
            while !sender.is_closed() {
                let wait = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
                if poll(&mut [PollFd::new(&*input, PollFlags::IN)], Some(&wait)).unwrap_or(0) == 0 || sender.is_closed()
                {
                    continue;
                }
                match (&*input).read(&mut byte) {
                    Ok(1) if byte != *b"\n" => bytes.extend(byte),
                    Ok(1) => return drop(sender.send(String::from_utf8_lossy(&bytes).trim().to_owned())),
                    _ => return,
                }
            }
        });
        line.await.ok()
    }

    /// Reads a line without showing what is typed.
    pub async fn hidden_line(&self, prompt: &str) -> Option<String> {
        let usual = tcgetattr(&*self.input).ok()?;
        let mut quiet = usual.clone();
        quiet.local_modes.remove(LocalModes::ECHO);
        tcsetattr(&*self.input, OptionalActions::Now, &quiet).ok()?;
        let line = crate::context::on_interrupt().run_until_cancelled(self.next_line(prompt)).await.flatten();
        let _ = tcsetattr(&*self.input, OptionalActions::Now, &usual);
        self.show("\n");
        line
    }

    /// A question whose answer is no unless the person says yes.
    pub async fn agree(&self, headline: &str, points: &[String], question: &str) -> bool {
        let points: String = points.iter().map(|point| format!("  {}\n", one_line(point))).collect();
        let answer = self.line(&format!("{BOLD}{headline}{BOLD:#}\n{points}{question} [y/N] ")).await;
        matches!(answer.unwrap_or_default().to_lowercase().as_str(), "y" | "yes")
    }
}

/// The process's terminal, for reading and writing. macOS cannot poll `/dev/tty`, so there it is the device of `stream`.
fn controlling(stream: &File) -> Option<File> {
    let path = if cfg!(target_os = "macos") { ttyname(stream, vec![]).ok()? } else { c"/dev/tty".into() };
    open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).ok().map(File::from)
}

#[async_trait]
impl Approver for Terminal {
    async fn ask(&self, question: &Question) -> Answer {
        let _turn = ASKING.lock().await;
        // The headline comes last, so that long details cannot push it off the screen.
        self.show(&format!("\n{}{BOLD}{}{BOLD:#}\n", details(question), question.headline()));
        let choices = match question.offers_always() {
            true => format!("  [y] yes, once\n  [a] {}\n  [n] no\nAllow it? [y/a/N] ", question.always()),
            false => "Allow it? [y/N] ".into(),
        };
        loop {
            return match self.line(&choices).await.map(|line| line.to_lowercase()).as_deref() {
                Some("y" | "yes" | "o" | "once") => Answer::Once,
                Some("a" | "always") if question.offers_always() => Answer::Always,
                Some("" | "n" | "no") | None => Answer::No,
                Some(_) => continue,
            };
        }
    }
}

/// The exact effect behind a bar, which marks it as the guest's text. A diff is coloured.
pub fn details(question: &Question) -> String {
    let is_diff = matches!(question.subject, Subject::Files { .. });
    let line = |line: &str| {
        let style = match line.bytes().next().filter(|_| is_diff) {
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            Some(b'@') => CYAN,
            Some(b' ') | None => Style::new(),
            Some(_) => BOLD,
        };
        format!("{DIM}│{DIM:#} {style}{line}{style:#}\n")
    };
    question.details().lines().map(line).collect()
}
