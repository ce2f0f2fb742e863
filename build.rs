//! Compiles the Protobuf definitions, with no need for `protoc`, and finds the commit for `--version`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    #[cfg(feature = "full")]
    compile_protos()?;
    find_commit();
    Ok(())
}

/// Each run of this script rebuilds the whole package. So in a checkout it leaves the commit to `cli/version.rs`,
/// and a new commit rebuilds the binary alone.
fn find_commit() {
    println!("cargo::rustc-check-cfg=cfg(in_checkout)");
    println!("cargo::rerun-if-env-changed=FIRESTELLAR_COMMIT");
    let stated = std::env::var("FIRESTELLAR_COMMIT").ok().filter(|commit| !commit.is_empty());
    let packaged = std::fs::read_to_string(".cargo_vcs_info.json").unwrap_or_default();
    let commit = stated.as_deref().or(packaged.split('"').skip_while(|word| *word != "sha1").nth(2));
    if commit.is_none() && std::path::Path::new(".git/logs/HEAD").exists() {
        println!("cargo::rustc-cfg=in_checkout");
        // It seldom changes, and it goes when `.git` does.
        println!("cargo::rerun-if-changed=.git/config");
    }
    println!("cargo::rustc-env=FIRESTELLAR_COMMIT={}", commit.unwrap_or_default());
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
