//! What surrounds the program: its version and completions, the manual, the release scripts and `deploy/`.
#![allow(unreachable_pub, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod binary;
mod long;
mod manual;
mod reference;
mod release;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// A path in the repository.
fn project(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// The program that `FIRESTELLAR_TEST_<NAME>` names, or else `name` on the path.
fn tool(name: &str) -> PathBuf {
    let variable = format!("FIRESTELLAR_TEST_{}", name.to_uppercase().replace('-', "_"));
    std::env::var_os(variable).map_or(name.into(), PathBuf::from)
}

fn write_script(path: &Path, body: &str) {
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
