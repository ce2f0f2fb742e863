//! The real firecore, which `FIRESTELLAR_PEER_FIRECORE` names. Its defaults listen on every interface, even for its
//! tools, so each listener is put on loopback here.

use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Pid;

use super::process::{Running, Signal, free_port, peer, run};

fn command() -> Command {
    let mut command = Command::new(peer("FIRECORE"));
    command.args(["--metrics-listen-addr=", "--pprof-listen-addr=", "--log-level-switcher-listen-addr=127.0.0.1:0"]);
    command.stdin(Stdio::null());
    command
}

/// `firecore tools`, with these whitespace-separated arguments. It knows the Stellar block.
pub fn tools(arguments: &str) -> Command {
    let mut command = command();
    command.arg("tools").args(arguments.split_whitespace());
    command
}

/// The JSON lines that a tool printed.
pub fn json_lines(command: &mut Command) -> Vec<serde_json::Value> {
    let output = run(command).succeeded().stdout;
    output.lines().filter(|line| line.starts_with('{')).map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// `firecore start`. It is stopped when dropped, and its reader with it.
pub struct Firecore {
    pub process: Running,
    /// The addresses of its gRPC servers, such as `127.0.0.1:40001`.
    pub firehose: String,
    pub relayer: String,
    pub reader: String,
}

impl Firecore {
    /// Starts the whitespace-separated `apps`, such as `reader-node merger relayer firehose`, on the stores in
    /// `data_dir`, which is also its working directory. `flags` come last, so they override those set here.
    pub fn start(apps: &str, data_dir: &Path, first_block: u32, flags: &[String]) -> Self {
        let [firehose, relayer, reader, manager, merger] = [(); 5].map(|()| format!("127.0.0.1:{}", free_port()));
        let live = if apps.contains("relayer") { &relayer } else { "" };
        let mut command = command();
        command.arg("start").args(apps.split_whitespace()).args([
            "--config-file=".to_owned(),
            "--log-to-file=false".to_owned(),
            format!("--data-dir={}", data_dir.display()),
            format!("--common-first-streamable-block={first_block}"),
            format!("--common-live-blocks-addr={live}"),
            format!("--reader-node-grpc-listen-addr={reader}"),
            format!("--reader-node-manager-api-addr={manager}"),
            format!("--merger-grpc-listen-addr={merger}"),
            "--merger-http-healthz-addr=".to_owned(),
            "--relayer-http-healthz-addr=".to_owned(),
            format!("--relayer-source={reader}"),
            format!("--relayer-grpc-listen-addr={relayer}"),
            format!("--firehose-grpc-listen-addr={firehose}"),
            // By default it refuses clients without compression, and more than three streams.
            "--firehose-enforce-compression=false".to_owned(),
            "--common-session-plugin=local://?max_sessions_per_user=1000&max_sessions=1000".to_owned(),
            "--advertise-chain-name=stellar".to_owned(),
            "--advertise-block-id-encoding=hex".to_owned(),
        ]);
        std::fs::create_dir_all(data_dir).unwrap();
        Self { process: Running::start(command.args(flags).current_dir(data_dir)), firehose, relayer, reader }
    }

    /// The flags that make `program` the child of `reader-node`. It must not exit, or firecore does too.
    pub fn reader_flags(program: &Path, arguments: &[String]) -> Vec<String> {
        let quoted: Vec<_> = arguments.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
        vec![
            format!("--reader-node-path={}", program.display()),
            format!("--reader-node-arguments={}", quoted.join(" ")),
        ]
    }

    /// The flags for a reader that prints the file of FIRE lines `lines`, and then waits.
    pub fn replay_flags(lines: &Path) -> Vec<String> {
        Self::reader_flags(Path::new("tail"), &["-fn+1".into(), lines.display().to_string()])
    }

    /// Has firecore's reader store the FIRE lines in the file `lines`, and its merger then write every bundle that it
    /// can. They take turns, since a merger that lists a block before its parent stalls until a newer one comes.
    pub fn store(lines: &Path, data_dir: &Path, first_block: u32) {
        let text = std::fs::read_to_string(lines).unwrap();
        let number = |line: &str| line.strip_prefix("FIRE BLOCK ")?.split(' ').next()?.parse().ok();
        let blocks: Vec<u64> = text.lines().filter_map(number).collect();
        Self::read_then_merge(&Self::replay_flags(lines), &blocks, data_dir, first_block);
    }

    /// As [`Self::store`], with the reader that `flags` name, which will give `blocks`.
    pub fn read_then_merge(flags: &[String], blocks: &[u64], data_dir: &Path, first_block: u32) {
        let holds = |store: &str, numbers: &[u64]| {
            let entries = data_dir.join("storage").join(store).read_dir().into_iter().flatten().flatten();
            let names = entries.map(|entry| entry.file_name().into_string().unwrap());
            let held: Vec<_> =
                names.filter(|name| name.ends_with(".zst")).map(|name| name[..10].parse().unwrap()).collect();
            numbers.iter().all(|number| held.contains(number))
        };
        let mut reader = Self::start("reader-node", data_dir, first_block, flags);
        reader.process.wait_until("firecore has stored every block", |_| holds("one-blocks", blocks));
        // It writes several at once.
        let bundles: Vec<_> = (blocks[0] / 100..(blocks[blocks.len() - 1] - 1) / 100).map(|at| at * 100).collect();
        let mut merger = Self::start("merger", data_dir, first_block, &[]);
        merger.process.wait_until("firecore has merged", |_| holds("merged-blocks", &bundles));
    }

    pub fn wait_for_firehose(&mut self) {
        let address = self.firehose.clone();
        self.process.wait_until("firehose listens", |_| TcpStream::connect(&address).is_ok());
    }
}

impl Drop for Firecore {
    /// A kill alone would leave the reader running.
    fn drop(&mut self) {
        if let Ok(None) = self.process.child.try_wait() {
            _ = rustix::process::kill_process(Pid::from_child(&self.process.child), Signal::TERM);
        }
        for _ in 0..600 {
            if !matches!(self.process.child.try_wait(), Ok(None)) {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }
}
