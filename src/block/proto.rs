//! The Protobuf messages, generated from `proto/`.
#![allow(missing_docs, clippy::all, clippy::unwrap_used, reason = "generated")]

/// `google.protobuf.Any`. Unlike `prost_types::Any` it shares its bytes, so decoding or cloning a block copies no payload.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: bytes::Bytes,
}

/// `sf.bstream.v1`: the chain-neutral envelope of a block.
pub mod bstream {
    tonic::include_proto!("sf.bstream.v1");
}

/// `sf.stellar.type.v1`: the payload.
pub mod stellar {
    include!(concat!(env!("OUT_DIR"), "/sf.stellar.r#type.v1.rs"));
}

/// `sf.firehose.v2`: the API that clients call.
pub mod firehose {
    tonic::include_proto!("sf.firehose.v2");
}

/// `sf.headinfo.v1`: where a live feed stands.
pub mod headinfo {
    tonic::include_proto!("sf.headinfo.v1");
}

/// `firestellar.transform.v1`: the filters of a request.
pub mod transform {
    tonic::include_proto!("firestellar.transform.v1");
}

/// All of the above, as an encoded `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
