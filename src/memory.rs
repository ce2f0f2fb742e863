//! A hint to the allocator, given wherever ledgers or blocks enter the library.

use std::sync::Once;

/// glibc keeps free memory up to twice the largest block that was freed (mallopt(3), `M_MMAP_THRESHOLD`). Without
/// this it returns the memory of each block, and of each ledger's rows, to the kernel, and page faults then take up to
/// a fifth of the time. The block is never touched, so it costs no memory.
pub(crate) fn keep_freed_memory() {
    static HINT: Once = Once::new();
    HINT.call_once(|| drop(std::hint::black_box(Vec::<u8>::with_capacity(8 << 20))));
}
