//! The private cursor parser, for the targets in `fuzz/`.

use super::cursor::{self, Cursor};

/// The cursor as the server would issue it again.
pub fn reissue(opaque: &str) -> Option<String> {
    Cursor::from_opaque(opaque).ok().map(|cursor| cursor.to_opaque())
}

pub fn seal(text: &[u8]) -> String {
    cursor::seal(text.to_vec())
}
