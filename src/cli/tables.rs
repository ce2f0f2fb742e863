//! `tables`: what the tables hold, and how DuckDB reads them.

use clap::Args;
use firestellar::export::Format;
use firestellar::extract::{Column, ColumnType, Table, TableSet};
use firestellar::storage::Storage;
use futures::TryStreamExt;
use tokio_util::sync::CancellationToken;

use super::{print, usage};

/// How alike two names must be, from 0 to 1, for one to be suggested for the other. It is clap's threshold.
const ALIKE: f64 = 0.7;

#[derive(Args)]
pub(super) struct TablesArgs {
    /// The tables whose columns to show [default: list all tables]
    #[arg(value_name = "NAME")]
    names: Vec<String>,

    /// Print SQL that gives DuckDB a view, with exact types, of each table in this output of `extract`
    #[arg(long, value_name = "DIR|URL")]
    views: Option<String>,

    /// The format of that output: parquet, jsonl or csv [default: parquet]
    #[arg(long, requires = "views")]
    format: Option<Format>,
}

pub(super) async fn run(args: &TablesArgs, stop: &CancellationToken) -> anyhow::Result<()> {
    let named = parse_tables(&args.names)?;
    let text: String = match (&args.views, named) {
        (Some(location), _) => {
            let storage = Storage::open(location).map_err(|error| usage(format!("--views {error}")))?;
            let format = args.format.unwrap_or_default();
            let tables = match named {
                Some(tables) => tables,
                None => stop.run_until_cancelled(tables_in(&storage, format)).await.transpose()?.unwrap_or_default(),
            };
            let read = |table| duckdb_table(&storage, table, format);
            tables.iter().map(|table| format!("CREATE OR REPLACE VIEW {table} AS FROM {};\n", read(table))).collect()
        }
        (None, Some(tables)) => tables.iter().map(describe).collect::<Vec<_>>().join("\n"),
        (None, None) => {
            Table::ALL.map(|table| format!("{table:<20}{}\n", first_sentence(table.description()))).concat()
        }
    };
    print(&text)
}

/// The tables that have a file. DuckDB refuses a view of any other.
async fn tables_in(storage: &Storage, format: Format) -> anyhow::Result<TableSet> {
    let (mut tables, extension) = (Vec::new(), format.to_string());
    for table in Table::ALL {
        let files = storage.objects().list(Some(&table.name().into()));
        let has_file = files.try_any(|file| std::future::ready(file.location.extension() == Some(&extension))).await;
        if has_file.map_err(|error| storage.error(table.name(), &error))? {
            tables.push(table);
        }
    }
    anyhow::ensure!(
        !tables.is_empty(),
        "{storage} has no tables as {format}: give the --out and --format of `extract`"
    );
    Ok(tables.into_iter().collect())
}

/// The tables that `lists` name, separated by commas or spaces, or `None` if there is no list.
pub(super) fn parse_tables(lists: &[String]) -> anyhow::Result<Option<TableSet>> {
    let names = lists.iter().flat_map(|list| list.split(',')).flat_map(str::split_whitespace);
    let tables: TableSet = names.map(parse_table).collect::<anyhow::Result<_>>()?;
    if tables.is_empty() && !lists.is_empty() {
        return Err(usage("the list of tables is empty"));
    }
    Ok(Some(tables).filter(|tables| !tables.is_empty()))
}

fn parse_table(name: &str) -> anyhow::Result<Table> {
    name.parse().map_err(|unknown| {
        let likeness = |table: &Table| strsim::jaro(&name.to_lowercase(), table.name());
        let contains = |table: &Table| table.name().ends_with(&format!("_{}", name.to_lowercase()));
        let nearest = Table::ALL.into_iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
        match Table::ALL.into_iter().find(contains).or(nearest.filter(|table| likeness(table) > ALIKE)) {
            Some(table) => usage(format!("there is no table {name:?}; did you mean {table}?")),
            None => usage(format!("{unknown}")),
        }
    })
}

fn first_sentence(text: &str) -> &str {
    text.find(". ").map_or(text, |end| &text[..=end])
}

fn describe(table: Table) -> String {
    let width = table.columns().iter().map(|column| column.name.len()).max().unwrap_or_default();
    let line = |Column { name, kind, nullable, description, .. }: &Column| {
        let kind = format!("{}{}", kind.name(), if *nullable { "?" } else { "" });
        format!("  {name:<width$}  {kind:<8}  {description}\n")
    };
    let columns: String = table.columns().iter().map(line).collect();
    format!(
        "{table}: {}\nKey: {}. A type with ? can be null.\n\n{columns}",
        table.description(),
        table.key().join(", ")
    )
}

/// The SQL that reads a table. DuckDB would guess types in text, and take long amounts for floats.
pub(super) fn duckdb_table(storage: &Storage, table: Table, format: Format) -> String {
    let folder = storage.common_name(table.name());
    let folder = if storage.folder().is_some() { escape_glob(&folder) } else { folder };
    let files = format!("'{}/**/*.{format}'", folder.replace('\'', "''"));
    let typed = |column: &Column| format!("\"{}\": '{}'", column.name, duckdb_type(column.kind, format));
    let columns = table.columns().iter().map(typed).collect::<Vec<_>>().join(", ");
    match format {
        Format::Parquet => files,
        Format::JsonLines => format!("read_ndjson({files}, columns = {{{columns}}})"),
        Format::Csv => format!(
            "read_csv({files}, auto_detect = false, header = true, quote = '\"', escape = '\"', \
             allow_quoted_nulls = false, columns = {{{columns}}})"
        ),
    }
}

fn escape_glob(path: &str) -> String {
    path.chars().map(|letter| if "*?[".contains(letter) { format!("[{letter}]") } else { letter.into() }).collect()
}

fn duckdb_type(kind: ColumnType, format: Format) -> &'static str {
    match kind {
        ColumnType::Bool => "BOOLEAN",
        ColumnType::I32 => "INTEGER",
        ColumnType::U32 => "UINTEGER",
        ColumnType::I64 | ColumnType::Amount => "BIGINT",
        ColumnType::U64 => "UBIGINT",
        ColumnType::Decimal => "DECIMAL(38,0)",
        ColumnType::Time => "TIMESTAMPTZ",
        // DuckDB's own syntax for a list in CSV has other escapes than JSON.
        ColumnType::List if format == Format::Csv => "JSON",
        ColumnType::List => "VARCHAR[]",
        ColumnType::Digits
        | ColumnType::Address
        | ColumnType::Hex
        | ColumnType::Base64
        | ColumnType::Enum
        | ColumnType::String
        | ColumnType::Text
        | ColumnType::Json => "VARCHAR",
    }
}
