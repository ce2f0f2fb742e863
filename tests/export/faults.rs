//! Disks and sources that fail.

use std::fs;

use firestellar::extract::Table;
use firestellar::stellar_xdr::{LedgerEntryChange, LedgerKey};

use crate::Out;
use crate::support::lake::Lake;
use crate::support::process::{Unprivileged, capped, on_full_disk, run, set_modes};
use crate::support::{edited, framed, sample};

#[test]
fn x5_a_full_disk_names_the_ledger_and_a_rerun_equals_a_clean_run() {
    for (format, blocks) in [("parquet", 24), ("csv", 100), ("jsonl", 100)] {
        let arguments = format!("sample --format {format} --ledgers-per-file 25 --tables ledgers,transactions,effects");
        let (out, clean) = (Out::new(), Out::of(&arguments));
        run(&mut on_full_disk(&out.command(&arguments), blocks)).failed(1, &["from ledger", "File too large"]);

        let whole = clean.files();
        assert!(out.files().iter().all(|(name, content)| whole.get(name) == Some(content)));
        out.extract(&arguments).succeeded();
        out.assert_equals(&clean);
    }
}

#[test]
fn a_read_only_folder_fails_with_the_cause() {
    let (out, user) = (Out::new(), Unprivileged::new());
    for (last, cause) in [(20, "_firestellar.json"), (40, "from ledger 21")] {
        let arguments = format!("sample --format jsonl --tables ledgers --stop-block {last}");
        set_modes(&out.path(""), "a=rX");
        run(&mut user.command(&out.command(&arguments))).failed(1, &[cause, "Permission denied"]);
        set_modes(&out.path(""), "u+w");
        out.extract(&arguments).succeeded();
    }
    out.assert_has(&[Table::Ledgers], 2..=40);
}

#[test]
fn the_ledgers_before_a_bad_one_are_published_and_a_rerun_does_the_rest() {
    let (lake, out) = (Lake::of_sample(1, 1000), Out::new());
    let arguments = format!("datalake 2 --stop-block 330 --url {} --format jsonl --ledgers-per-file 100", lake.url());
    let good = fs::read(lake.object(150)).unwrap();
    lake.put(150, &good[..good.len() / 2]);
    out.extract(&arguments).failed(1, &["--150.xdr.zst: ledger 150"]);
    out.assert_has(&Table::ALL, 2..=149);

    lake.put(150, &good);
    out.extract(&arguments).succeeded();
    out.assert_has(&Table::ALL, 2..=330);
}

#[test]
fn a_ledger_that_fails_in_one_table_has_rows_in_none() {
    let (mut ledgers, input, out) = (sample(), tempfile::NamedTempFile::new().unwrap(), Out::new());
    let gone = LedgerEntryChange::Removed(LedgerKey::Account(Default::default()));
    ledgers[156] = edited(&ledgers[156], |meta| {
        meta.tx_processing.iter_mut().next().unwrap().post_tx_apply_fee_processing.0 = vec![gone].try_into().unwrap();
    });
    fs::write(&input, framed(&ledgers)).unwrap();
    out.extract(&format!("file {} --format jsonl", input.path().display())).failed(1, &["ledger 158, table accounts"]);
    out.assert_has(&Table::ALL, 2..=157);
}

#[test]
fn a_huge_manifest_or_hash_file_is_refused_unread() {
    for name in ["_firestellar.json", "_hashes/0000000000/0000000020"] {
        let out = Out::of("sample --tables ledgers --stop-block 20");
        fs::File::create(out.path(name)).unwrap().set_len(3 << 30).unwrap();
        run(&mut capped(&out.command("sample --tables ledgers"), 0)).failed(1, &[name, "exceed the limit"]);
    }
}
