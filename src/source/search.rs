//! The ends of a range as people give them, and the binary search that turns a time into a ledger.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;

use futures::TryStreamExt;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{FIRST_LEDGER, LedgerRange, Source, SourceError, SourceFault, read};

/// One end of a range. All but a number need a [seekable](Source::is_seekable) source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// A ledger's number.
    Ledger(u32),
    /// The newest ledger that the source has.
    Latest,
    /// A whole day in UTC.
    Day(Date),
    /// A moment. A ledger that closed exactly then is in the range.
    Time(Timestamp),
}

/// Text that is no [`Bound`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("expected a ledger number, `latest`, a UTC date such as 2026-06-01, or a time such as 2026-06-01T12:30:00Z")]
pub struct InvalidBound;

impl Bound {
    /// The ledger that a range starts at.
    pub async fn first(self, source: &dyn Source) -> Result<u32, SourceError> {
        let time = match self {
            Self::Ledger(sequence) => return Ok(sequence),
            Self::Latest => return Ok(*extent(source).await?.end()),
            Self::Day(day) => utc(day.into()).unwrap_or(Timestamp::MAX),
            Self::Time(time) => time,
        };
        let (first, held) = self.search(source, time).await?;
        // Earlier ledgers of the range may have left the source.
        if first == *held.start() && first > FIRST_LEDGER && close_time(source, first).await? > time {
            return Err(self.outside(source, "oldest", first).await?);
        }
        Ok(first)
    }

    /// The ledger that a range ends at.
    pub async fn last(self, source: &dyn Source) -> Result<u32, SourceError> {
        let time = match self {
            Self::Ledger(_) | Self::Latest => return self.first(source).await,
            Self::Day(day) => utc(day.to_datetime(Time::MAX)).unwrap_or(Timestamp::MAX),
            Self::Time(time) => time,
        };
        match self.search(source, time).await? {
            (next, _) if close_time(source, next).await? == time => Ok(next),
            (next, held) if next == *held.start() => Err(self.outside(source, "oldest", next).await?),
            (next, _) => Ok(next - 1),
        }
    }

    /// The first ledger that closed at `time` or later, and the ledgers that were searched.
    async fn search(self, source: &dyn Source, time: Timestamp) -> Result<(u32, RangeInclusive<u32>), SourceError> {
        let held = extent(source).await?;
        let reached = |sequence| async move { Ok::<_, SourceError>(close_time(source, sequence).await? >= time) };
        if !reached(*held.end()).await? {
            return Err(self.outside(source, "latest", *held.end()).await?);
        }
        Ok((first_where(*held.start()..*held.end(), reached).await?, held))
    }

    async fn outside(self, source: &dyn Source, end: &str, sequence: u32) -> Result<SourceError, SourceError> {
        let closed = close_time(source, sequence).await?;
        let cause = format!("{self} reaches past its {end} ledger, {sequence}, which closed at {closed}");
        Ok(SourceError::new(source, SourceFault::Missing(cause)))
    }
}

async fn extent(source: &dyn Source) -> Result<RangeInclusive<u32>, SourceError> {
    let unknown = || SourceError::failed(source, "its oldest and latest ledger were not found: give a ledger number");
    source.available().await?.ok_or_else(unknown)
}

async fn close_time(source: &dyn Source, sequence: u32) -> Result<Timestamp, SourceError> {
    let ledger = read(source, LedgerRange { first: sequence, last: Some(sequence) }, None).try_next().await?;
    let millis = ledger.ok_or_else(|| SourceError::failed(source, "it did not come").at(sequence))?.close_time_millis();
    let since_epoch = SignedDuration::from_millis(millis.try_into().unwrap_or(i64::MAX));
    Ok(Timestamp::from_duration(since_epoch).unwrap_or(Timestamp::MAX))
}

/// The first of `range` from which on `test` holds, or the range's end.
pub(super) async fn first_where<F: Future<Output = Result<bool, SourceError>>>(
    mut range: Range<u32>,
    test: impl Fn(u32) -> F,
) -> Result<u32, SourceError> {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        if test(middle).await? { range.end = middle } else { range.start = middle + 1 }
    }
    Ok(range.end)
}

fn utc(time: DateTime) -> Option<Timestamp> {
    TimeZone::UTC.to_timestamp(time).ok()
}

impl FromStr for Bound {
    type Err = InvalidBound;

    fn from_str(text: &str) -> Result<Self, InvalidBound> {
        let text = text.trim().to_uppercase();
        let text = text.trim_end_matches("UTC").trim_end();
        let bound = if text == "LATEST" {
            Some(Self::Latest)
        } else if !text.contains('-') {
            text.parse().ok().map(Self::Ledger)
        } else if !text.contains(['T', ' ']) {
            text.parse().ok().map(Self::Day)
        } else if text.contains('[') {
            // Without an offset, a named zone would be dropped in silence.
            text.parse().ok().map(Self::Time)
        } else {
            text.parse().ok().or_else(|| utc(text.parse().ok()?)).map(Self::Time)
        };
        bound.ok_or(InvalidBound)
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ledger(sequence) => sequence.fmt(f),
            Self::Latest => f.write_str("latest"),
            Self::Day(day) => day.fmt(f),
            Self::Time(time) => time.fmt(f),
        }
    }
}
