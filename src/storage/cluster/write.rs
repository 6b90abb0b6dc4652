//! Writes the objects. A change to a zone takes effect when its head is swapped in, so one that is
//! cut short leaves only chunks that nothing names.

use std::collections::BTreeSet;

use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, PostParams, Preconditions};
use serde_json::Value;

use super::{Attempt, Known, ObjectKind, Objects, Seen};
use crate::cluster::api::{CONFLICT, Failure, NOT_FOUND};
use crate::dns::name::Name;
use crate::storage::layers::{self, Layer, Plan, Stack};
use crate::storage::model::{Written, WrittenZone};
use crate::storage::{Scope, StorageError, format};

/// The outcome of a compare-and-swap.
enum Swap<T> {
    Done(T),
    /// Another writer came first.
    Lost,
}

impl Objects {
    /// Writes the scope's object, unless it has changed since it was read.
    pub(super) async fn swap(
        &self,
        known: &mut Known,
        scope: &Scope,
        new: &Written,
        attempt: &mut Attempt,
    ) -> Result<bool, StorageError> {
        let id = scope.object();
        let read = known.get(&id).map(|seen| seen.metadata.clone());
        match scope {
            Scope::Keys => {
                let swap = self.put(id.0, format::keys_object(new), read).await?;
                let Swap::Done(metadata) = swap else { return Ok(false) };
                known.insert(id, Seen::sound(metadata, None, Stack::default()));
            }
            Scope::Zone(apex) if let Some(zone) = new.zones.get(apex) => {
                let swap = self.write_zone(zone, known.get(&id), attempt).await?;
                let Swap::Done((metadata, stack)) = swap else { return Ok(false) };
                known.insert(id, Seen::sound(metadata, Some(apex.clone()), stack));
            }
            Scope::Zone(apex) => {
                let chunks = self.chunks_of(apex).await?;
                let swap = self.delete(id.0, &id.1, read.unwrap_or_default()).await?;
                let Swap::Done(()) = swap else { return Ok(false) };
                attempt.garbage.extend(chunks);
                known.remove(&id);
            }
        }
        Ok(true)
    }

    /// Stores the keys that this replica holds, after their Secret has been deleted.
    pub(super) async fn restore_keys(&self, state: &Written) -> Result<(), Failure> {
        let restored = self.put(ObjectKind::Secret, format::keys_object(state), None).await;
        restored.map_err(Failure::caused_by)?;
        tracing::warn!("the Secret {} had been deleted, and is stored again", format::KEYS_OBJECT);
        Ok(())
    }

    /// Replaces the version of an object that was `read`, or makes one that was absent.
    async fn put(
        &self,
        kind: ObjectKind,
        object: Value,
        read: Option<ObjectMeta>,
    ) -> Result<Swap<ObjectMeta>, StorageError> {
        let (api, post, mut object) = (self.api(kind), PostParams::default(), to_object(object)?);
        let Some(read) = read else {
            return self.judge(api.create(&post, &object).await.map(|it| it.metadata), &[CONFLICT]);
        };
        // What others put on the object stays, and its version makes the write a swap.
        let labels = std::mem::take(object.labels_mut());
        object.metadata = read;
        object.labels_mut().extend(labels);
        object.annotations_mut().remove(super::turn::TURN);
        let replaced = api.replace(&object.name_any(), &post, &object).await;
        self.judge(replaced.map(|it| it.metadata), &[CONFLICT, NOT_FOUND])
    }

    async fn delete(
        &self,
        kind: ObjectKind,
        name: &str,
        ObjectMeta { resource_version, uid, .. }: ObjectMeta,
    ) -> Result<Swap<()>, StorageError> {
        let params = DeleteParams::default().preconditions(Preconditions { resource_version, uid });
        self.judge(self.api(kind).delete(name, &params).await.map(drop), &[CONFLICT, NOT_FOUND])
    }

    fn judge<T>(&self, reply: kube::Result<T>, losses: &[u16]) -> Result<Swap<T>, StorageError> {
        match reply.map_err(Failure::from) {
            Ok(written) => Ok(Swap::Done(written)),
            Err(why) if losses.contains(&why.code) => Ok(Swap::Lost),
            Err(why) => Err(self.failed(why)),
        }
    }

    /// Stores a zone, unless its head has changed since it was `seen`.
    async fn write_zone(
        &self,
        zone: &WrittenZone,
        seen: Option<&Seen>,
        attempt: &mut Attempt,
    ) -> Result<Swap<(ObjectMeta, Stack)>, StorageError> {
        let (kind, name) = (ObjectKind::ConfigMap, format::object_name(&zone.apex));
        let old = seen.map(|seen| seen.stack.clone()).unwrap_or_default();
        let mut plan = self.plan(old.clone(), zone, attempt).await?;
        let mut stored = BTreeSet::new();
        if plan.stack.layers().ne(old.layers()) {
            stored = self.chunks_of(&zone.apex).await?;
            // What someone has deleted is written again from memory.
            let is_whole = |layer: &Layer| layer.chunk_names(&name).all(|it| stored.contains(&it));
            if !old.layers().all(is_whole) {
                plan = self.plan(old.lowest(is_whole), zone, attempt).await?;
            }
        }
        let mut read = seen.map(|seen| seen.metadata.clone());
        if read.is_none() && !plan.new_chunks.is_empty() {
            // A head can be absent twice, but never has a version twice; see `chunks_of`.
            let empty = self.plan(old, &WrittenZone::new(zone.apex.clone()), attempt).await?;
            match self.put(kind, empty.head, None).await? {
                Swap::Done(metadata) => read = Some(metadata),
                Swap::Lost => return Ok(Swap::Lost),
            }
        }
        for chunk in plan.new_chunks {
            let chunk = to_object(chunk)?;
            // Only an id that was drawn twice can be there already. The write then fails.
            attempt.garbage.extend(Some(chunk.name_any()).filter(|it| !stored.contains(it)));
            let created = self.api(kind).create(&PostParams::default(), &chunk).await;
            created.map_err(|why| self.failed(why))?;
        }
        // From here on the head may be stored, whatever the reply.
        let unstored = attempt.garbage.clone();
        for used in plan.stack.layers().flat_map(|layer| layer.chunk_names(&name)) {
            attempt.garbage.remove(&used);
            stored.remove(&used);
        }
        let Swap::Done(metadata) = self.put(kind, plan.head, read).await? else {
            attempt.garbage = unstored;
            return Ok(Swap::Lost);
        };
        attempt.garbage.extend(stored);
        Ok(Swap::Done((metadata, plan.stack)))
    }

    async fn plan(
        &self,
        stack: Stack,
        zone: &WrittenZone,
        attempt: &Attempt,
    ) -> Result<Plan, StorageError> {
        let (zone, is_hurried) = (zone.clone(), attempt.is_hurried);
        self.feed
            .tasks()
            .blocking(move || stack.plan(&zone, is_hurried))
            .await
            .map_err(StorageError::from)
    }

    /// The chunks that a zone has now. Once this replica has swapped the head, those that the new
    /// one does not name are garbage: their writers read an earlier head, and cannot swap it.
    async fn chunks_of(&self, apex: &Name) -> Result<BTreeSet<String>, StorageError> {
        let own = format!("{}={}", layers::ZONE_LABEL, format::digest(apex));
        let (api, params) = (self.api(ObjectKind::ConfigMap), ListParams::default().labels(&own));
        let list = api.list_metadata(&params).await.map_err(|why| self.failed(why))?;
        Ok(list.iter().map(ResourceExt::name_any).collect())
    }

    /// What cannot be deleted now is found again when the zone next gets a layer.
    pub(super) async fn delete_chunks(&self, names: &BTreeSet<String>) {
        for name in names {
            _ = self.api(ObjectKind::ConfigMap).delete(name, &DeleteParams::default()).await;
        }
    }
}

fn to_object(object: Value) -> Result<DynamicObject, StorageError> {
    serde_json::from_value(object).map_err(|why| StorageError::Failed(why.to_string()))
}
