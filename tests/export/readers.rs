//! The real DuckDB and pyarrow.

use std::fs;
use std::path::Path;

use firestellar::extract::Table;
use firestellar::stellar_xdr::{
    LedgerCloseMeta, LedgerEntryChange, LedgerEntryData, Limits, ReadXdr, TransactionMeta, WriteXdr,
};
use serde_json::Value;

use crate::support::process::{firestellar, python, run};
use crate::support::{framed, sample, shared};
use crate::{Out, sample_lines};

fn readers(folder: &Path, arguments: &[&str]) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/export/readers.py");
    serde_json::from_str(&run(python().arg(script).args(arguments).current_dir(folder)).succeeded().stdout).unwrap()
}

/// Exports in all formats, and has them compared.
fn compare(source: &str) -> Value {
    let out = Out::new();
    for format in ["parquet", "jsonl", "csv"] {
        out.extract(&format!("{source} --format {format}")).succeeded();
        let views = run(firestellar(&format!("tables --format {format} --views")).arg(out.path(""))).succeeded().stdout;
        fs::write(out.path(&format!("{format}.sql")), views).unwrap();
    }
    readers(&out.path(""), &["compare", "."])
}

#[test]
#[ignore = "needs DuckDB and pyarrow"]
fn all_formats_of_the_sample_give_the_same_values_and_exact_sums() {
    let report = compare("sample --ledgers-per-file 200 --raw-xdr");
    for table in Table::ALL {
        assert_eq!(report["rows"][table.name()], sample_lines(table, 2..=330).lines().count(), "{table}");
    }
    assert_eq!(report["largest"], i128::MAX.to_string());
}

#[test]
#[ignore = "needs DuckDB, pyarrow and ../shared"]
fn all_formats_of_mainnet_give_the_same_values_and_empty_tables_keep_their_schema() {
    let report = compare(&format!("file {}", shared("ledgers/mainnet/60661500-60661501.xdr.zst").display()));
    assert!(report["rows"]["config_settings"] == 0 && report["sums"].as_u64().unwrap() > 20, "{report}");
}

#[test]
#[ignore = "needs DuckDB and pyarrow"]
fn hostile_text_stays_text_in_all_formats() {
    let texts: [&[u8]; 10] = [
        b"=1+1",
        b"+a",
        b"-a",
        b"@a",
        b"\t=a",
        b" =a",
        b"a,\"b\"\r\nc",
        b"\\x3d\xff\0",
        b"NULL",
        "＝\u{2028}".as_bytes(),
    ];
    // No hash covers entry changes, so the sample's accounts can be given any home domain.
    let mut domains = texts.iter().cycle();
    let plant = |xdr: &Vec<u8>| {
        let mut ledger = LedgerCloseMeta::from_xdr(xdr, Limits::none()).unwrap();
        let LedgerCloseMeta::V2(meta) = &mut ledger else { return xdr.clone() };
        for transaction in meta.tx_processing.iter_mut() {
            let TransactionMeta::V4(applied) = &mut transaction.tx_apply_processing else { continue };
            for change in applied.tx_changes_before.0.iter_mut() {
                if let LedgerEntryChange::Updated(entry) = change
                    && let LedgerEntryData::Account(account) = &mut entry.data
                {
                    account.home_domain.0 = domains.next().unwrap().to_vec().try_into().unwrap();
                }
            }
        }
        ledger.to_xdr(Limits::none()).unwrap()
    };
    let input = tempfile::NamedTempFile::new().unwrap();
    fs::write(&input, framed(&sample()[80..200].iter().map(plant).collect::<Vec<_>>())).unwrap();
    let report = compare(&format!("file {}", input.path().display()));
    assert!(report["escaped"].as_u64().unwrap() >= 7, "{report}");
}

#[test]
#[ignore = "needs DuckDB"]
fn the_summarys_query_runs_whatever_the_folder_is_called() {
    let parent = Out::new();
    for format in ["parquet", "jsonl", "csv"] {
        let mut command = firestellar(&format!("extract sample --tables ledgers --format {format} --out"));
        let summary = run(command.arg(parent.path("it's [my] data*"))).succeeded().stderr;
        let rows = readers(&parent.path(""), &["query", summary.lines().last().unwrap()]);
        assert_eq!((rows[0].as_array().unwrap().len(), &rows[0][0][0]), (10, &"2".into()));
    }
}

#[test]
#[ignore = "needs DuckDB"]
fn the_documented_queries_answer_their_questions() {
    let (folder, page) = (Out::new(), include_str!("../../docs/queries.md"));
    run(firestellar("extract sample").current_dir(folder.path(""))).succeeded();
    let queries = page.split("```sql\n").skip(1).map(|block| block.split("```").next().unwrap());
    let answers = readers(&folder.path(""), &std::iter::once("query").chain(queries).collect::<Vec<_>>());

    // The page shows the first row of each answer.
    assert_eq!(answers.as_array().unwrap().len(), 5);
    for answer in answers.as_array().unwrap() {
        let cells = answer[0].as_array().unwrap().iter().map(|cell| cell.as_str().unwrap_or("NULL"));
        let row = format!("| {} |", cells.collect::<Vec<_>>().join(" | "));
        assert!(page.contains(&row), "{row}");
    }
}

mod long {
    use super::*;
    use crate::support::long_chain::{self, FIRST, MAINNET};

    #[test]
    #[ignore = "needs DuckDB and ../shared"]
    fn a_file_of_several_row_groups_equals_its_json() {
        let (out, lake) = (Out::new(), long_chain::lake(MAINNET, 300, &[]));
        let source = format!("datalake {FIRST} --stop-block latest --url {}", lake.display());
        let digest = |format: &str| {
            out.extract(&format!("{source} --ledgers-per-file 100000 --tables contract_events --format {format}"))
                .succeeded();
            let mut views = firestellar(&format!("tables contract_events --format {format} --views"));
            run(views.arg(out.path(""))).succeeded().stdout + "SELECT count(*), sum(hash(e)) FROM contract_events e"
        };
        let groups = "SELECT max(row_group_id) FROM parquet_metadata('contract_events/**/*.parquet')";
        let answers = readers(&out.path(""), &["query", &digest("parquet"), &digest("jsonl"), groups]);
        assert!(answers[0] == answers[1] && answers[2][0][0] != "0", "{answers}");
    }
}
