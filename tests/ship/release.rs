//! The scripts of the release workflow. `gh` and `docker` are stand-ins that record their calls; `git` is real.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::support::process::{Finished, run};
use crate::{project, write_script};

const TARGETS: [&str; 4] =
    ["aarch64-apple-darwin", "x86_64-apple-darwin", "aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"];
const PUBLISHING: [&str; 3] = ["images", "publish", "propose-formula"];

/// A checkout on a runner, for the tag of its own version.
struct Runner {
    folder: TempDir,
    version: &'static str,
    event: &'static str,
}

impl Runner {
    fn new(version: &'static str, event: &'static str) -> Self {
        let runner = Self { folder: tempfile::tempdir().unwrap(), version, event };
        runner.write("Cargo.toml", &format!("[package]\nversion = \"{version}\"\n[dependencies.a]\nversion = \"9\"\n"));
        runner.write("CHANGELOG.md", &format!("# Changes\n\n## {version}\n\n- New.\n\n## 0.0.1\n\n- Old.\n"));
        ["LICENSE", "README.md", "calls"].iter().for_each(|file| runner.write(file, ""));
        fs::create_dir(runner.path("bin")).unwrap();
        for name in ["docker", "gh"] {
            write_script(&runner.path(&format!("bin/{name}")), &format!("echo \"{name} $*\" >>calls; cat >>calls"));
        }
        runner
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.path(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    /// `line` in a shell that finds the scripts by name.
    fn run(&self, line: &str) -> Finished {
        let (bin, scripts) = (self.path("bin"), project(".github/scripts"));
        let mut command = Command::new("bash");
        command.args(["-ec", line]).current_dir(&self.folder).stdin(Stdio::null()).env_clear().envs([
            ("PATH", format!("{}:{}:{}", bin.display(), scripts.display(), std::env::var("PATH").unwrap())),
            ("GITHUB_SERVER_URL", format!("file://{}", self.folder.path().display())),
            ("GITHUB_REF_NAME", format!("v{}", self.version)),
        ]);
        run(command.envs([
            ("GH_TOKEN", "token"),
            ("GITHUB_ACTOR", "actor"),
            ("GITHUB_EVENT_NAME", self.event),
            ("GITHUB_REPOSITORY", "Owner/firestellar"),
            ("GITHUB_SHA", "abc"),
            ("HOMEBREW_TAP", "Owner/homebrew-tap"),
        ]))
    }

    /// Runs the workflow's steps after the builds, with an empty tap. Returns the calls to `gh` and `docker`.
    fn release(&self) -> String {
        self.run("mkdir dist; git init --quiet --bare --initial-branch main Owner/homebrew-tap").succeeded();
        for target in TARGETS {
            self.write(&format!("dist/firestellar-{}-{target}.tar.gz", self.version), target);
        }
        self.run(&format!("formula; {}", PUBLISHING.join("; "))).succeeded();
        self.read("calls")
    }

    fn tap_branches(&self) -> String {
        self.run("git -C Owner/homebrew-tap branch --format '%(refname:short)'").succeeded().stdout
    }
}

#[test]
fn the_notes_are_the_versions_own_section() {
    let runner = Runner::new("1.2.0", "push");
    let notes = "### Added\n\n- One.\n\n```text\n## no heading\n```\n";
    for (heading, newline) in [("1.2.0", "\n"), ("v1.2.0", "\r\n"), ("[1.2.0] - 2027-01-01", "\n")] {
        let changelog = format!("## 1.2.0-rc.1\n\nNo.\n\n## {heading}\n\n{notes}\n## 1.1.0\n\nNo.\n");
        runner.write("CHANGELOG.md", &changelog.replace('\n', newline));
        assert_eq!(runner.run("notes").succeeded().stdout, notes);
    }
}

#[test]
fn a_release_without_notes_or_with_another_versions_tag_is_refused() {
    let runner = Runner::new("1.2.0", "push");
    runner.run("GITHUB_REF_NAME=v1.3.0 notes").failed(1, &["v1.3.0", "Cargo.toml has version 1.2.0"]);
    runner.run("GITHUB_REF_NAME=main GITHUB_EVENT_NAME=workflow_dispatch notes").succeeded();
    for changelog in ["## 1.2.01\n\n- No.\n", "## 1.2.0\n \n\n## 1.1.0\n\n- No.\n", ""] {
        runner.write("CHANGELOG.md", changelog);
        runner.run("notes").failed(1, &["CHANGELOG.md has no notes under '## 1.2.0'"]);
    }
}

#[test]
fn an_archive_holds_a_working_binary_and_what_the_formula_installs() {
    let binary = env!("CARGO_BIN_EXE_firestellar");
    Runner::new("0.0.0", "push").run(&format!("archive '{binary}' any")).failed(1, &["Cargo.toml has version 0.0.0"]);

    // A wrapper, since compressing the binary itself takes long.
    let runner = Runner::new(env!("CARGO_PKG_VERSION"), "push");
    write_script(&runner.path("built"), &format!("exec '{binary}' \"$@\""));
    runner.run(&format!("for target in {}; do archive ./built $target; done; formula", TARGETS.join(" "))).succeeded();
    runner.run("cd dist; sha256sum --check SHA256SUMS; tar -xf *x86_64*linux* --strip-components 1").succeeded();
    assert!(runner.run("dist/firestellar fetch sample --stop-block 2").succeeded().stdout.contains("FIRE BLOCK 2 "));
    let formula = runner.read("dist/firestellar.rb");
    let installed: Vec<_> = formula.split(".install \"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert_eq!(installed.len(), 4);
    installed.iter().for_each(|file| assert!(runner.read(&format!("dist/{file}")).contains("firestellar")));

    runner.run("rm dist/*aarch64-apple*; formula 2>&1 | grep 'aarch64-apple.*No such file'").succeeded();
    assert!(!runner.run("formula").status.success());
}

#[test]
fn a_pushed_tag_publishes_images_a_release_and_a_pull_request() {
    let runner = Runner::new("1.2.0", "push");
    let calls = runner.release();
    let pushed: Vec<_> = calls.lines().filter_map(|call| call.strip_prefix("docker push ghcr.io/owner/")).collect();
    assert_eq!(
        pushed,
        ["1.2.0", "latest", "1.2.0-firecore", "latest-firecore"].map(|tag| format!("firestellar:{tag}"))
    );

    let (_, release) = calls.split_once("gh release create v1.2.0 --verify-tag ").unwrap();
    let (arguments, notes) = release.split_once('\n').unwrap();
    assert!(TARGETS.iter().chain(&["SHA256SUMS"]).all(|file| arguments.contains(file)), "{arguments}");
    assert!(notes.starts_with("- New.\ngh "), "{notes}");

    assert!(
        calls.lines().last().unwrap().starts_with("gh pr create --repo Owner/homebrew-tap --head firestellar-1.2.0")
    );
    assert_eq!(runner.tap_branches(), "firestellar-1.2.0\n");
    let formula = runner.run("git -C Owner/homebrew-tap show firestellar-1.2.0:Formula/firestellar.rb").stdout;
    let mut rest = &*formula;
    for target in TARGETS {
        let sum = runner.run(&format!("printf {target} | sha256sum")).stdout;
        let download = format!("/Owner/firestellar/releases/download/v1.2.0/firestellar-1.2.0-{target}.tar.gz");
        rest = rest.split_once(&format!("{download}\"\n      sha256 \"{sum:.64}\"")).expect(&formula).1;
    }
    runner.run("GH_TOKEN= propose-formula").failed(1, &["HOMEBREW_TAP_TOKEN is not set"]);
}

#[test]
fn a_prerelease_is_not_the_latest_anywhere() {
    let runner = Runner::new("1.2.0-rc.1", "push");
    let calls = runner.release();
    assert!(calls.contains("docker push ghcr.io/owner/firestellar:1.2.0-rc.1\n") && calls.contains("--prerelease"));
    assert!(!calls.contains("latest") && !calls.contains("gh pr"), "{calls}");
    assert_eq!(runner.tap_branches(), "");
}

#[test]
fn a_run_by_hand_builds_and_publishes_nothing_even_on_a_tag() {
    let runner = Runner::new("1.2.0", "workflow_dispatch");
    let calls = runner.release();
    let verbs: Vec<_> = calls.lines().map(|call| call.split(" --").next().unwrap()).collect();
    assert_eq!(verbs, ["docker build", "docker run", "docker build", "docker run"]);
    assert_eq!(runner.tap_branches(), "");
    let dockerfile = fs::read_to_string(project("Dockerfile")).unwrap();
    for stage in calls.split("--target ").skip(1).map(|rest| rest.split(' ').next().unwrap()) {
        assert!(dockerfile.contains(&format!(" AS {stage}\n")), "{stage}");
    }
}
