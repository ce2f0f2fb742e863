//! The Protobuf messages, generated from `proto/`.
#![allow(missing_docs, clippy::all, clippy::unwrap_used, reason = "generated")]

/// `sf.bstream.v1`: the chain-neutral envelope of a block.
pub mod bstream {
    tonic::include_proto!("sf.bstream.v1");
}

/// `sf.stellar.type.v1`: the payload.
pub mod stellar {
    include!(concat!(env!("OUT_DIR"), "/sf.stellar.r#type.v1.rs"));
}
