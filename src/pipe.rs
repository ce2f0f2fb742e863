//! Pipes that carry megabytes at a time.

use std::os::fd::AsFd;

/// Gives a pipe the largest buffer that Linux allows by default, which saves most context switches.
/// It does nothing to any other file, or on another system.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn enlarge(pipe: impl AsFd) {
    #[cfg(target_os = "linux")]
    rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20).ok();
}
