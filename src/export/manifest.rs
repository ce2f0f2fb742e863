//! What all rows in an output have in common. The first export writes it, and later ones must agree.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ExportError, ExportOptions};
use crate::extract::{self, SCHEMA_VERSION};
use crate::network::Network;
use crate::storage::{Storage, parse_json};

pub(super) const NAME: &str = "_firestellar.json";
const MAX_BYTES: u64 = 1 << 20;

/// Of this file, and of the names of all others.
const LAYOUT_VERSION: u32 = 1;

const DEFAULT_LEDGERS_PER_FILE: NonZeroU32 = NonZeroU32::new(1000).unwrap();

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    layout_version: u32,
    schema_version: u32,
    network_passphrase: String,
    pub(super) ledgers_per_file: NonZeroU32,
    #[serde(rename = "options")]
    rows: extract::Options,
}

/// The part that every version can read.
#[derive(Deserialize)]
struct Versions {
    layout_version: u32,
    schema_version: u32,
}

impl Manifest {
    /// The manifest that this export needs, and whether `storage` has it already.
    pub(super) async fn settle(
        storage: &Storage,
        network: &Network,
        options: &ExportOptions,
    ) -> Result<(Self, bool), ExportError> {
        let found = Self::read(storage).await?;
        let ledgers_per_file = options.ledgers_per_file.or(found.as_ref().map(|found| found.ledgers_per_file));
        let wanted = Self {
            layout_version: LAYOUT_VERSION,
            schema_version: SCHEMA_VERSION,
            network_passphrase: network.passphrase().into(),
            ledgers_per_file: ledgers_per_file.unwrap_or(DEFAULT_LEDGERS_PER_FILE),
            rows: options.rows.clone(),
        };
        found.iter().try_for_each(|found| wanted.agree(found, storage))?;
        Ok((wanted, found.is_some()))
    }

    /// Writes it, unless another export has been faster, which must then agree.
    pub(super) async fn establish(&self, storage: &Storage) -> Result<(), ExportError> {
        if storage.create(NAME, format!("{:#}\n", serde_json::json!(self)).into()).await? {
            return Ok(());
        }
        Self::read(storage).await?.iter().try_for_each(|found| self.agree(found, storage))
    }

    async fn read(storage: &Storage) -> Result<Option<Self>, ExportError> {
        let Some(file) = storage.read(NAME, MAX_BYTES).await? else { return Ok(None) };
        let unreadable = |cause| conflict(storage, format!("it cannot be read: {cause}"));
        let Versions { layout_version, schema_version } = parse_json(&file).map_err(unreadable)?;
        for (name, found, ours) in
            [("layout", layout_version, LAYOUT_VERSION), ("schema", schema_version, SCHEMA_VERSION)]
        {
            if found != ours {
                let cause = format!("its {name} version is {found}, but this release writes {ours}: {WAY_OUT}");
                return Err(conflict(storage, cause));
            }
        }
        parse_json(&file).map(Some).map_err(unreadable)
    }

    fn agree(&self, found: &Self, storage: &Storage) -> Result<(), ExportError> {
        let mut differences = Vec::new();
        differ("", &serde_json::json!(found), &serde_json::json!(self), &mut differences);
        match differences.is_empty() {
            true => Ok(()),
            false => Err(conflict(storage, format!("{}: {WAY_OUT}", differences.join("; ")))),
        }
    }
}

const WAY_OUT: &str = "run as the output was written, or write somewhere else";

fn differ(name: &str, found: &Value, wanted: &Value, differences: &mut Vec<String>) {
    match wanted.as_object() {
        Some(members) => members.iter().for_each(|(name, wanted)| differ(name, &found[name], wanted, differences)),
        None if found != wanted => differences.push(format!("{name} is {found} there, but {wanted} in this run")),
        None => {}
    }
}

fn conflict(storage: &Storage, cause: String) -> ExportError {
    ExportError::Conflict { location: storage.describe(NAME), cause }
}
