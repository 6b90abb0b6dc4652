//! Hands log lines to a thread of their own, so that a stderr which nobody reads holds nothing up.
//!
//! tracing-appender does this too, but prints to stdout, and so may block, when it cannot flush.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;

/// How many lines may wait. Further ones are dropped and counted.
const BACKLOG: usize = 8192;
/// How long an exit waits for them.
const FLUSH_PATIENCE: Duration = Duration::from_millis(500);

pub(super) static DROPPED: LazyLock<Counter> = LazyLock::new(Counter::default);
static QUEUED: LazyLock<Counter> = LazyLock::new(Counter::default);
static WRITTEN: LazyLock<Counter> = LazyLock::new(Counter::default);

#[derive(Clone)]
pub(super) struct LogWriter(SyncSender<Vec<u8>>);

impl LogWriter {
    pub fn start() -> io::Result<Self> {
        let (sender, lines) = sync_channel::<Vec<u8>>(BACKLOG);
        std::thread::Builder::new().name("zonelet-log".into()).spawn(move || {
            let mut reported = 0;
            for line in lines {
                _ = io::stderr().write_all(&line);
                let written = WRITTEN.inc() + 1;
                if written >= QUEUED.get() && DROPPED.get() > reported {
                    let dropped = DROPPED.get() - reported;
                    reported += dropped;
                    tracing::warn!(
                        "{dropped} log lines were dropped, as stderr was not being read"
                    );
                }
            }
        })?;
        Ok(Self(sender))
    }
}

impl Write for LogWriter {
    /// tracing writes each line with one call.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match self.0.try_send(line.into()) {
            Ok(()) => QUEUED.inc(),
            Err(_) => DROPPED.inc(),
        };
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Waits a little for the lines so far to be written, and returns whether they were.
pub(super) fn flush() -> bool {
    let deadline = Instant::now() + FLUSH_PATIENCE;
    while WRITTEN.get() < QUEUED.get() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    WRITTEN.get() >= QUEUED.get()
}
