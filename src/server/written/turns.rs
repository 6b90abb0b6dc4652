//! Keeps updates in the order of their arrival, although each is a task of its own.

use std::collections::BTreeSet;

use tokio::sync::watch;

/// The numbers of the turns that have not ended.
#[derive(Default)]
pub struct Line(watch::Sender<BTreeSet<u64>>);

/// A place in the line, which is given up when this is dropped.
pub struct Turn {
    line: watch::Sender<BTreeSet<u64>>,
    number: u64,
}

impl Line {
    pub fn join(&self) -> Turn {
        let mut number = 0;
        self.0.send_modify(|waiting| {
            number = waiting.last().map_or(0, |last| last + 1);
            waiting.insert(number);
        });
        Turn { line: self.0.clone(), number }
    }
}

impl Turn {
    /// Waits until all earlier turns have ended.
    pub async fn wait(&self) {
        _ = self.line.subscribe().wait_for(|waiting| waiting.first() == Some(&self.number)).await;
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.line.send_modify(|waiting| _ = waiting.remove(&self.number));
    }
}
