//! Compiles the Protobuf definitions, with no need for `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    #[cfg(feature = "full")]
    compile_protos()?;
    Ok(())
}

#[cfg(feature = "full")]
fn compile_protos() -> Result<(), Box<dyn std::error::Error>> {
    let files = ["sf/bstream/v1/bstream.proto", "sf/stellar/type/v1/block.proto"];
    let descriptors = protox::compile(files, ["proto"])?;
    tonic_prost_build::configure().bytes(".").compile_fds(descriptors)?;
    Ok(())
}
