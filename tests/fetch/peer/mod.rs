//! Against the real programs, which `FIRESTELLAR_PEER_*` name.

mod core;
mod firecore;
mod go;
