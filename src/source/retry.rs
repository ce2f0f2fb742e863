//! When to try a request again, and for how long.

use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};

use super::SourceError;

/// How long a source is retried without any success, unless told otherwise.
pub(super) const DEFAULT_PATIENCE: Duration = Duration::from_secs(300);

/// A failed attempt.
#[derive(Debug)]
pub(super) enum Setback {
    /// Another attempt may work, though not sooner than `wait`.
    Passing {
        error: SourceError,
        wait: Duration,
    },
    Lasting(SourceError),
}

impl Setback {
    pub(super) fn passing(error: SourceError) -> Self {
        Self::Passing { error, wait: Duration::ZERO }
    }

    pub(super) fn into_error(self) -> SourceError {
        let (Self::Passing { error, .. } | Self::Lasting(error)) = self;
        error
    }
}

/// Repeats `attempt` with growing pauses until it succeeds, fails for good, or has failed for `patience`.
pub(super) async fn retry<T, F>(patience: Duration, attempt: impl FnMut() -> F) -> Result<T, SourceError>
where
    F: Future<Output = Result<T, Setback>>,
{
    let started = Instant::now();
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(5))
        .with_jitter()
        .without_max_times();
    attempt
        .retry(pauses)
        .adjust(|setback, pause| match setback {
            Setback::Passing { wait, .. } if started.elapsed().saturating_add(*wait) < patience => {
                pause.map(|pause| pause.max(*wait))
            }
            Setback::Passing { .. } | Setback::Lasting(_) => None,
        })
        .notify(|setback, pause| {
            let (Setback::Passing { error, .. } | Setback::Lasting(error)) = setback;
            metrics::counter!("firestellar_retries_total").increment(1);
            tracing::warn!("{error}; trying again in {pause:.1?}");
        })
        .await
        .map_err(Setback::into_error)
}

/// An error with its causes, which is where HTTP clients put "connection refused".
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<_> = std::iter::successors(Some(error), |it| it.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
