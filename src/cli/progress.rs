//! How far a verb has come: a bar on a terminal, log lines elsewhere, and metrics.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Log lines go through this too, so that they never tear a bar.
pub(super) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

const LOG_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Progress {
    bar: ProgressBar,
    last_logged: Option<Instant>,
    head: metrics::Gauge,
    head_time: metrics::Gauge,
    drift: metrics::Gauge,
    ledgers: metrics::Counter,
}

impl Progress {
    /// `total` is the number of ledgers to do, if the range is bounded.
    pub(super) fn start(total: Option<u64>) -> Self {
        let (bar, template) = match total {
            Some(total) => {
                (ProgressBar::new(total), "{msg} {wide_bar} {human_pos}/{human_len}, {per_sec:0}, {eta} left")
            }
            None => (ProgressBar::no_length(), "{spinner} {msg}, {human_pos} done, {per_sec:0}"),
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        Self {
            bar: BARS.add(bar.with_style(style).with_finish(ProgressFinish::AndClear)),
            last_logged: None,
            head: metrics::gauge!("firestellar_head_ledger"),
            head_time: metrics::gauge!("firestellar_head_time_seconds"),
            drift: metrics::gauge!("firestellar_head_drift_seconds"),
            ledgers: metrics::counter!("firestellar_ledgers_total"),
        }
    }

    /// For a verb that writes to stdout. Unless that is a file, its lines may reach the terminal and tear the bar.
    pub(super) fn beside_stdout(total: Option<u64>) -> Self {
        let progress = Self::start(total);
        if !std::fs::metadata("/dev/stdout").is_ok_and(|stdout| stdout.is_file()) {
            progress.bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        progress
    }

    /// Notes that ledger `sequence`, which closed at `close_time` in Unix seconds, is done.
    pub(super) fn advance(&mut self, sequence: u32, close_time: u64) {
        let closed = Duration::from_secs(close_time);
        let drift = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(closed);
        self.head.set(sequence);
        self.head_time.set(closed);
        self.drift.set(drift);
        self.ledgers.increment(1);
        self.bar.inc(1);

        if !self.bar.is_hidden() {
            self.bar.set_message(format!("ledger {sequence}"));
        } else if self.last_logged.is_none_or(|logged| logged.elapsed() >= LOG_EVERY) {
            self.last_logged = Some(Instant::now());
            let (done, rate, age) = (self.bar.position(), self.bar.per_sec(), HumanDuration(drift));
            tracing::info!("at ledger {sequence}, closed {age} ago; {done} done, {rate:.1}/s");
        }
    }

    /// Clears the bar and logs the total.
    pub(super) fn finish(self) {
        self.bar.finish_and_clear();
        tracing::info!("{} ledgers done in {:.2?}", self.bar.position(), self.bar.elapsed());
    }
}
