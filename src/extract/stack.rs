//! Room on the stack for values that nest deeply, whatever thread the caller is on.

use std::thread;

use super::Error;

/// Nesting that fits any thread, and that ordinary contracts stay under.
const SHALLOW: u32 = 32;
/// Enough for one level in an unoptimized build. Only the pages that are touched cost memory.
const BYTES_PER_LEVEL: usize = 64 << 10;

/// Runs `work`, which recurses once per level of `nesting`.
pub(super) fn with_room_for<T: Send>(nesting: u32, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    if nesting <= SHALLOW {
        return Ok(work());
    }
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(nesting as usize * BYTES_PER_LEVEL);
        let thread = builder.spawn_scoped(scope, work).map_err(|error| Error::Stack(error.to_string()))?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
