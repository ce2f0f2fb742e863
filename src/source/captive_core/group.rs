//! A process group that is killed when this process ends, however it ends.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal};

/// Its leader waits for the end of a pipe that only we hold. The kernel closes that even after SIGKILL.
const LEADER: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";

pub(super) struct Group {
    leader: Child,
}

impl Group {
    pub(super) fn start() -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", LEADER]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { leader: command.spawn()? })
    }

    /// Starts `command` as a member. Its own children are members too.
    pub(super) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command.process_group(self.leader.id().cast_signed()).spawn()
    }

    pub(super) fn signal(&self, signal: Signal) {
        // It fails only if no member is left. The id cannot be another's before the leader is reaped.
        _ = rustix::process::kill_process_group(Pid::from_child(&self.leader), signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        _ = self.leader.wait();
    }
}
