//! Compiles the Protobuf definitions, with no need for `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    #[cfg(feature = "full")]
    compile_protos()?;
    Ok(())
}

#[cfg(feature = "full")]
fn compile_protos() -> Result<(), Box<dyn std::error::Error>> {
    let files = [
        "firestellar/transform/v1/filters.proto",
        "sf/bstream/v1/bstream.proto",
        "sf/firehose/v2/firehose.proto",
        "sf/headinfo/v1/headinfo.proto",
        "sf/stellar/type/v1/block.proto",
    ];
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_files(files)?;
    let out = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    // No servers are generated: theirs would encode and compress a block again for every client.
    tonic_prost_build::configure()
        .build_server(false)
        .bytes(".")
        .extern_path(".google.protobuf.Any", "crate::block::proto::Any")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
