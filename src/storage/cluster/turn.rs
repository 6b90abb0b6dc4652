//! A large change takes so long that small ones would always come first. So one that has lost a race
//! puts a mark on the zone's head, and the other replicas wait until it has written.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::PostParams;

use super::{Attempt, DEADLINE, Known, Objects};
use crate::cluster::api::{CONFLICT, Failure, NOT_FOUND, within};
use crate::storage::{Scope, StorageError};

/// The annotation. Each write of the head takes it off.
pub const TURN: &str = "zonelet/turn";
/// How long others wait, by their own clocks. Their deadline leaves them time to write after it.
const LONGEST_TURN: Duration = Duration::from_secs(10);

impl Objects {
    /// Whether to make the change now, rather than look again.
    pub(super) async fn may_go_on(
        &self,
        known: &mut Known,
        scope: &Scope,
        wants_turn: bool,
        attempt: &mut Attempt,
    ) -> Result<bool, StorageError> {
        let Some(seen) = known.get(&scope.object()) else { return Ok(true) };
        match seen.metadata.annotations.as_ref().and_then(|all| all.get(TURN)) {
            Some(mark) if Some(mark) == attempt.turn.as_ref() => Ok(true),
            Some(_) if seen.at.elapsed() < LONGEST_TURN => Ok(false),
            _ if !wants_turn || matches!(scope, Scope::Keys) => Ok(true),
            stale => {
                let mark = attempt.turn.insert(format!("{:08x}", fastrand::u32(..)));
                self.swap_mark(scope, stale, Some(mark)).await.map_err(|why| self.failed(why))?;
                Ok(false)
            }
        }
    }

    /// For a change that has come to nothing. If this fails, the turn runs out.
    pub(super) async fn give_up_turn(&self, scope: &Scope, attempt: &Attempt) {
        if let Some(mark) = &attempt.turn {
            _ = self.swap_mark(scope, Some(mark), None).await;
        }
    }

    /// It does nothing if the head has another mark than `old`, or another write comes first.
    async fn swap_mark(
        &self,
        scope: &Scope,
        old: Option<&String>,
        new: Option<&String>,
    ) -> Result<(), Failure> {
        let (kind, name) = scope.object();
        let (api, post) = (self.api(kind), PostParams::default());
        let Some(mut head) = within(DEADLINE, api.get_opt(&name)).await? else { return Ok(()) };
        if head.annotations_mut().remove(TURN).as_ref() != old {
            return Ok(());
        }
        head.annotations_mut().extend(new.map(|mark| (TURN.into(), mark.clone())));
        match within(DEADLINE, api.replace(&name, &post, &head)).await {
            Err(failure) if ![CONFLICT, NOT_FOUND].contains(&failure.code) => Err(failure),
            _ => Ok(()),
        }
    }
}
