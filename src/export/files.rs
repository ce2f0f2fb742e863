//! The open file of each table, from its first ledger until it is finished.

use std::io;

use rayon::prelude::*;

use super::ExportError;
use super::format::TableFile;
use super::jobs::Piece;
use super::output::{Finished, Link, Output};
use crate::extract::Table;

pub(super) struct OpenFiles<F> {
    output: Output,
    /// By table.
    files: [Option<Open<F>>; Table::ALL.len()],
}

struct Open<F> {
    file: F,
    parent: Link,
    last: Link,
}

impl<F: TableFile> OpenFiles<F> {
    pub(super) fn new(output: Output) -> Self {
        Self { output, files: Table::ALL.map(|_| None) }
    }

    /// Moves the rows of `piece` into their files, all at once, and returns the files that end with it. It blocks.
    pub(super) fn append(&mut self, piece: &mut Piece<F::Rows>) -> Result<Vec<Finished>, ExportError> {
        let mut additions = Table::ALL.map(|_| None);
        for (table, _, rows) in &mut piece.tables {
            additions[*table as usize] = piece.ends.map(|ends| (ends, rows.take()));
        }
        let (output, going_on) = (&self.output, piece.going_on);
        let tables = (Table::ALL, &mut self.files[..], additions).into_par_iter().with_max_len(1);
        let finished = tables.map(|(table, slot, addition)| {
            let parent = slot.as_ref().map(|open| open.parent).or(addition.as_ref().map(|((parent, _), _)| *parent));
            let Some(first) = parent.map(|Link(sequence, _)| sequence + 1) else { return Ok(None) };
            let write = || {
                if let Some(((parent, last), rows)) = addition {
                    let open = match slot {
                        Some(open) => open,
                        None => {
                            let draft = output.storage.draft(&output.file_name(table, &(first..=first)))?;
                            slot.insert(Open { file: F::create(table, draft)?, parent, last })
                        }
                    };
                    open.last = last;
                    rows.into_iter().try_for_each(|rows| open.file.append(rows))?;
                }
                let Some(Open { file, parent, last }) = slot.take_if(|_| !going_on.contains(table)) else {
                    return Ok(None);
                };
                io::Result::Ok(Some(Finished { table, parent, last, draft: file.finish()? }))
            };
            write().map_err(|error| ExportError::File { first, cause: output.storage.error(table.name(), &error) })
        });
        finished.filter_map(Result::transpose).collect()
    }
}
