//! The `firestellar` command.

fn main() {}
