//! Runs our binary, or any program, so that a test can neither hang on it nor leave it behind.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Pid;
pub use rustix::process::Signal;
use tempfile::{NamedTempFile, TempDir};
use tokio::net::TcpSocket;

/// Only a hang takes this long, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(240);

/// Our binary, with these whitespace-separated arguments.
pub fn firestellar(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_firestellar"));
    command.args(arguments.split_whitespace()).env("FIRESTELLAR_LOG_FORMAT", "text").stdin(Stdio::null());
    command
}

/// `command` under caps on CPU time and on memory: what it needs without any input, and `input_mib` more.
///
/// The cap is on writable memory, which unlike address space does not grow with the binary and the allocator's arenas.
pub fn capped(command: &Command, input_mib: usize) -> Command {
    let mut capped = after_shell(&format!("ulimit -d {} && ulimit -t 60", (96 + input_mib) << 10), command);
    capped.env("TOKIO_WORKER_THREADS", "2").env("RAYON_NUM_THREADS", "2");
    capped
}

/// `command` with files of at most `blocks` of 512 bytes. That fails a write half way, as a full disk does.
pub fn on_full_disk(command: &Command, blocks: usize) -> Command {
    after_shell(&format!("trap '' XFSZ && ulimit -f {blocks}"), command)
}

fn after_shell(script: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{script} && exec "$@""#), "sh"]).arg(command.get_program());
    set_up_like(command, shell)
}

fn set_up_like(model: &Command, mut command: Command) -> Command {
    command.args(model.get_args()).envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(model.get_current_dir().unwrap_or("/".as_ref())).stdin(Stdio::null());
    command
}

/// A user whom a read-only folder stops, as it does not stop root. It has a copy of our binary that it can reach.
pub struct Unprivileged(TempDir);

impl Unprivileged {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // A copy by this process could still be open in a child that another test has just forked.
        run(Command::new("cp").arg(env!("CARGO_BIN_EXE_firestellar")).arg(folder.path())).succeeded();
        set_modes(folder.path(), "a+rX");
        Self(folder)
    }

    /// A command of our binary, as that user.
    pub fn command(&self, model: &Command) -> Command {
        let mut command = set_up_like(model, Command::new(self.0.path().join("firestellar")));
        if rustix::process::geteuid().is_root() {
            command.uid(65534).gid(65534);
        }
        command
    }
}

/// Of `path` and all under it, as `chmod` takes them.
pub fn set_modes(path: &Path, modes: &str) {
    run(Command::new("chmod").args(["-R", modes]).arg(path)).succeeded();
}

/// The program that `FIRESTELLAR_PEER_<name>` names.
pub fn peer(name: &str) -> PathBuf {
    let variable = format!("FIRESTELLAR_PEER_{name}");
    let path = PathBuf::from(std::env::var_os(&variable).unwrap_or_else(|| panic!("{variable} is not set")));
    assert!(path.exists(), "{variable} names {}, which is missing", path.display());
    path
}

/// A Python with the packages of `.ci/requirements.txt`.
pub fn python() -> Command {
    Command::new(std::env::var_os("FIRESTELLAR_TEST_PYTHON").unwrap_or("python3".into()))
}

/// It stays free until it is used: no other test gets it, and it lies below the ports that the kernel hands out.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || 12_000 + ((std::process::id() % 100 * 200 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16;
    // It does not listen, or a child that another test forks just then would keep the port from its user.
    let is_free = |port: &u16| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).and_then(|()| socket.bind(([127, 0, 0, 1], *port).into())).is_ok()
    };
    std::iter::repeat_with(next).find(is_free).unwrap()
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((started.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}

/// Runs `command` to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    Running::start(command).wait()
}

/// A process whose output goes to files. It is killed when dropped.
pub struct Running {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self::spawn(command, None)
    }

    /// With another stdout, such as a pipe, which is then `child.stdout`.
    pub fn start_with_stdout(command: &mut Command, stdout: impl Into<Stdio>) -> Self {
        Self::spawn(command, Some(stdout.into()))
    }

    fn spawn(command: &mut Command, other_stdout: Option<Stdio>) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdout(other_stdout.unwrap_or_else(|| stdout.reopen().unwrap().into()));
        let child = command.stderr(stderr.reopen().unwrap()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        Self { child, stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Waits until `holds`, and fails with the process's log if it ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        let started = Instant::now();
        wait_until(what, || {
            let too_late = self.child.try_wait().unwrap().is_some() || started.elapsed() > PATIENCE * 9 / 10;
            let holds = holds(self);
            assert!(holds || !too_late, "it never came that {what}:\n{}", self.stderr());
            holds
        });
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        self.wait_until(&format!("the log says {text:?}"), |running| running.stderr().contains(text));
    }

    /// Does nothing if the process has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.child.try_wait().unwrap().is_none() {
            rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    #[track_caller]
    pub fn stop(mut self, signal: Signal) -> Finished {
        self.signal(signal);
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let started = Instant::now();
        wait_until("the process ends", || {
            assert!(started.elapsed() < PATIENCE * 9 / 10, "the process hangs:\n{}", self.stderr());
            self.child.try_wait().unwrap().is_some()
        });
        Finished { status: self.child.wait().unwrap(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{}:\n{}", self.status, self.stderr);
        self
    }

    /// It exited with `code`, and its closing error has all of `phrases`.
    #[track_caller]
    pub fn failed(self, code: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}:\n{}", self.status, self.stderr);
        let stderr = format!("\n{}", self.stderr);
        let (_, error) = stderr.split_once("\nerror: ").unwrap_or_else(|| panic!("no error in:{stderr}"));
        for phrase in phrases {
            assert!(error.contains(phrase), "{phrase:?} is not in the error of:{stderr}");
        }
        self
    }

    pub fn was_killed(&self) -> bool {
        self.status.signal() == Some(Signal::KILL.as_raw())
    }
}
