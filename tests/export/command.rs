//! What people see: lists, summaries, dry runs and mistakes.

use firestellar::extract::Table;

use crate::support::process::{firestellar, run};
use crate::{Out, sample_lines};

#[test]
fn tables_lists_every_table_and_column() {
    let list = run(&mut firestellar("tables")).succeeded().stdout;
    assert!(list.lines().map(|line| line.split(' ').next().unwrap()).eq(Table::ALL.map(Table::name)));

    let shown = run(&mut firestellar("tables TTL")).succeeded().stdout;
    for column in Table::Ttl.columns() {
        let describes =
            |line: &str| line.starts_with(&format!("  {} ", column.name)) && line.ends_with(column.description);
        assert!(shown.lines().any(describes), "{} in {shown}", column.name);
    }
}

#[test]
fn mistakes_are_usage_errors_that_write_nothing() {
    let out = Out::new();
    for (flags, advice) in [
        ("--tables ledgers,transacitons", "did you mean transactions?"),
        ("--tables Transfers", "did you mean token_transfers?"),
        ("--tables zzz", "the tables are ledgers,"),
        ("--tables ,", "empty"),
        ("--format xlsx", "expected parquet, jsonl or csv"),
        ("--shard 0/2", "--stop-block"),
        ("--shard 2/2 --stop-block 9", "from 0 to N-1"),
        ("--ledgers-per-file 0", "--ledgers-per-file"),
    ] {
        out.extract(&format!("sample {flags}")).failed(2, &[advice]);
    }
    assert!(out.files().is_empty());
    run(&mut firestellar("tables ledger")).failed(2, &["did you mean ledgers?"]);
    run(&mut firestellar("extract sample --out -")).failed(2, &["one table"]);
    run(&mut firestellar("extract sample --out - --tables ttl --format parquet")).failed(2, &["jsonl or csv"]);
}

#[test]
fn a_dry_run_says_what_is_missing_and_writes_nothing() {
    let out = Out::new();
    let plan = out.extract("sample --dry-run --tables ttl --tables LEDGERS").succeeded().stdout;
    assert!(plan.contains("Tables:  ledgers, ttl\n") && plan.contains("Ledgers: 2 on\n"), "{plan}");
    assert!(out.files().is_empty());

    out.extract("sample --tables ttl --start-block 10 --stop-block 19").succeeded();
    let plan = out.extract("sample --dry-run --tables ttl --stop-block 30").succeeded().stdout;
    assert!(plan.contains("Ledgers: 2 to 9, 20 to 30 (19 in all)"), "{plan}");
}

#[test]
fn the_summary_counts_rows_and_stdout_stays_empty() {
    let ended = Out::new().extract("sample --tables ledgers,ttl").succeeded();
    let words = ended.stderr.replace(',', "").split_whitespace().collect::<Vec<_>>().join(" ");
    let expected = format!("ledgers 329 ttl {} Query", sample_lines(Table::Ttl, 2..=330).lines().count());
    assert!(words.contains(&expected) && ended.stdout.is_empty(), "{words}");
}

#[test]
fn options_reach_the_rows() {
    let out = Out::of("sample --format jsonl --start-block 130 --stop-block 130 --era-id a\"b --ledger-range-size 50");
    assert!(out.lines(Table::Ledgers).ends_with("\"ledger_range\":100,\"era_id\":\"a\\\"b\"}\n"));
}

#[test]
fn views_are_of_the_tables_that_the_output_has() {
    let out = Out::of("sample --stop-block 9 --tables ledgers,ttl --format csv");
    let views = |flags: &str| run(firestellar(&format!("tables {flags} --views")).arg(out.path("")));
    let sql = views("--format csv").succeeded().stdout;
    assert!(sql.lines().map(|line| line.split(' ').nth(4).unwrap()).eq(["ledgers", "ttl"]), "{sql}");
    views("").failed(1, &["no tables as parquet", "--format"]);
}

#[test]
fn queries_name_buckets_as_duckdb_does() {
    let environment = [
        ("AWS_ACCESS_KEY_ID", "id"),
        ("AWS_SECRET_ACCESS_KEY", "key"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ("AZURE_STORAGE_KEY", "dGVzdC1rZXk="),
        ("AZURE_STORAGE_ENDPOINT", "http://127.0.0.1:1"),
    ];
    for (location, expected) in [
        ("s3://127.0.0.1:1/bucket/out/?insecure=true", "s3://bucket/out"),
        ("s3://my.bucket/out", "s3://my.bucket/out"),
        ("az://account.box/out", "az://box/out"),
        ("az://account.box", "az://box"),
    ] {
        let sql = run(firestellar(&format!("tables ttl --views {location}")).envs(environment)).succeeded().stdout;
        assert!(sql.contains(&format!("'{expected}/ttl/**/*.parquet'")), "{sql}");
    }
}
