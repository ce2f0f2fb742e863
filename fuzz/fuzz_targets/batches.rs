//! Every shape of file, and a data lake's objects. Wrapping XDR in base64, gzip or zstd must not change its ledgers.
//!
//! An input is one word of settings, then a file.
#![no_main]

use std::io::Write;

use firestellar::ledger::Raw;
use firestellar::network::KnownNetwork;
use firestellar::source::fuzzing;
use firestellar::stellar_xdr::{LedgerCloseMeta, LedgerCloseMetaBatch, Limits, ReadXdr, WriteXdr};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let Some((&[wrapping, width, ..], file)) = input.split_first_chunk::<4>() else { return };
    let found = ledgers(file.to_vec());
    // Nothing else is sure to be taken for XDR, and not for one of the wrappings.
    if !matches!(file, [0 | 0x80..=0x90, _, _, _, ..]) {
        return;
    }
    let wrapped = match wrapping % 4 {
        0 => return check_batch(file, &found.0),
        1 => base64(file, usize::from(width) + 1),
        2 => zstd::bulk::compress(file, 1).unwrap(),
        _ => gzip(&base64(file, usize::from(width) + 1)),
    };
    assert!(ledgers(wrapped) == found, "a wrapping changed what was read");
});

/// The valid ledgers at the start of `file`, and whether nothing else follows.
fn ledgers(file: Vec<u8>) -> (Vec<Vec<u8>>, bool) {
    let mut found = Vec::new();
    let Ok(records) = fuzzing::records(file) else { return (found, false) };
    for record in records {
        match record {
            Ok(xdr) if Raw::<LedgerCloseMeta>::new(&xdr).is_ok() => found.push(xdr),
            _ => return (found, false),
        }
    }
    (found, true)
}

fn check_batch(xdr: &[u8], found: &[Vec<u8>]) {
    let Some(header) = xdr.as_chunks().0.first_chunk::<3>() else { return };
    let [first, last, count] = header.map(u32::from_be_bytes);
    let object = zstd::bulk::compress(xdr, 1).unwrap();
    if let Ok(lake) = fuzzing::lake_batch(object, first..=last, &KnownNetwork::Standalone.into()) {
        assert_eq!(lake.len(), count as usize);
        assert!(first < 2 || lake.iter().zip(found).all(|(ledger, xdr)| ledger.bytes() == xdr));
    }
    let Ok(batch) = LedgerCloseMetaBatch::from_xdr(xdr, Limits { depth: 500, len: xdr.len() }) else { return };
    if first >= 2 && count > 0 && u64::from(first) + u64::from(count) == u64::from(last) + 1 {
        // Only their sizes: decoding does not keep the bytes of a bool.
        let sizes = batch.ledger_close_metas.iter().map(|meta| meta.to_xdr(Limits::none()).unwrap().len());
        assert!(sizes.eq(found.iter().map(Vec::len)), "a batch was cut in the wrong places");
    }
}

fn base64(xdr: &[u8], width: usize) -> Vec<u8> {
    let text = base64_simd::STANDARD.encode_to_string(xdr);
    text.as_bytes().chunks(width).collect::<Vec<_>>().join(&b"\r\n"[..])
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}
