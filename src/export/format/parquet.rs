//! Parquet files, whose columns are encoded side by side as rows arrive.

use std::io;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use rayon::prelude::*;

use super::TableFile;
use super::columns::{self, Columns};
use crate::extract::{ColumnType, Table};
use crate::storage::Draft;

/// A row group ends once it has reached either. It stays in memory until then, compressed.
const GROUP_ROWS: usize = 250_000;
const GROUP_BYTES: usize = 16 << 20;

/// Each of several hundred columns holds a page, and a zstd context to match.
const PAGE_BYTES: usize = 256 << 10;

/// Pieces wait until they reach either, since a column's encoder has left the processor's cache by its next turn.
const WAITING_PIECES: usize = 4;
const WAITING_ROWS: usize = 16_384;

pub(in crate::export) struct Parquet {
    schema: SchemaRef,
    file: SerializedFileWriter<Draft>,
    factory: ArrowRowGroupWriterFactory,
    /// The open row group: a writer for each column, or none.
    group: Vec<ArrowColumnWriter>,
    group_rows: usize,
    /// The columns of each piece that is not encoded yet.
    waiting: Vec<Vec<ArrayRef>>,
}

impl TableFile for Parquet {
    type Rows = Columns;

    fn create(table: Table, draft: Draft) -> io::Result<Self> {
        let (schema, properties) = (Arc::new(columns::schema(table).map_err(io::Error::other)?), properties(table));
        // Parquet's own types say it all, and readers should not see how we held strings in memory.
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let (file, factory) =
            ArrowWriter::try_new_with_options(draft, schema.clone(), options)?.into_serialized_writer()?;
        Ok(Self { schema, file, factory, group: Vec::new(), group_rows: 0, waiting: Vec::new() })
    }

    fn append(&mut self, rows: Columns) -> io::Result<()> {
        self.waiting.push(rows.finish().map_err(io::Error::other)?);
        if self.waiting.len() < WAITING_PIECES && self.waiting_rows() < WAITING_ROWS {
            return Ok(());
        }
        self.encode()?;
        let bytes: usize = self.group.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum();
        if self.group_rows >= GROUP_ROWS || bytes >= GROUP_BYTES {
            self.end_group()?;
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<Draft> {
        if !self.waiting.is_empty() || !self.group.is_empty() {
            self.encode()?;
            self.end_group()?;
        }
        Ok(self.file.into_inner()?)
    }
}

impl Parquet {
    fn waiting_rows(&self) -> usize {
        self.waiting.iter().filter_map(|piece| piece.first()).map(|array| array.len()).sum()
    }

    fn encode(&mut self) -> Result<()> {
        if self.group.is_empty() {
            self.group = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        self.group_rows += self.waiting_rows();
        let pieces = std::mem::take(&mut self.waiting);
        self.group.par_iter_mut().zip(&self.schema.fields()[..]).enumerate().try_for_each(
            |(column, (writer, field))| {
                let mut arrays = pieces.iter().map(|piece| &piece[column]);
                arrays
                    .try_for_each(|array| compute_leaves(field, array)?.iter().try_for_each(|leaf| writer.write(leaf)))
            },
        )
    }

    fn end_group(&mut self) -> Result<()> {
        self.group_rows = 0;
        let chunks: Vec<_> = self.group.par_drain(..).map(ArrowColumnWriter::close).collect::<Result<_>>()?;
        let mut group = self.file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close().map(drop)
    }
}

/// Level 3 of zstd saves under 1% on mainnet, and level -1 costs 45%.
fn properties(table: Table) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_data_page_size_limit(PAGE_BYTES)
        .set_write_batch_size(8192);
    for column in table.columns() {
        let path = || ColumnPath::from(column.name);
        properties = properties.set_column_dictionary_enabled(path(), has_few_values(column.kind));
        if matches!(column.kind, ColumnType::Json | ColumnType::Base64) {
            properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::None);
        }
    }
    properties.build()
}

/// For the others, a dictionary costs time and is no smaller than zstd alone.
fn has_few_values(kind: ColumnType) -> bool {
    use ColumnType as Kind;
    match kind {
        Kind::I32 | Kind::U32 | Kind::Time | Kind::Address | Kind::Enum | Kind::Text | Kind::Digits | Kind::List => {
            true
        }
        Kind::Bool | Kind::I64 | Kind::U64 | Kind::Amount | Kind::Decimal => false,
        Kind::Hex | Kind::Base64 | Kind::String | Kind::Json => false,
    }
}
