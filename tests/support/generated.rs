//! Generated files that are checked in.

/// Fails if `file` is not `generated`. With `UPDATE_GENERATED` set, rewrites it instead.
pub(crate) fn assert_current(file: &str, generated: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&path, generated).unwrap();
    }
    let is_current = std::fs::read_to_string(&path).unwrap() == generated;
    assert!(is_current, "{file} is stale: run this test with UPDATE_GENERATED=1");
}
