//! Reads the objects, and serves what they hold. Each request has a deadline, but the watcher's
//! whole read has none, so that a slow replica gets through a large zone.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Release;

use data_encoding::BASE64;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};

use super::{DEADLINE, Known, ObjectKind, Objects, Seen};
use crate::cluster::api::{Failure, within};
use crate::invalid::Invalid;
use crate::storage::layers::{self, Head, Stack};
use crate::storage::model::{Written, WrittenZone};
use crate::storage::{Scope, StorageError, format};

impl Objects {
    /// An object that cannot be read is never shown as empty or overwritten.
    pub(super) async fn fetch_sound(
        &self,
        known: &mut Known,
        scope: &Scope,
    ) -> Result<(), StorageError> {
        let (kind, name) = scope.object();
        self.fetch(known, kind, &name).await.map_err(|why| self.failed(why))?;
        let damage = known.get(&(kind, name)).and_then(|seen| seen.damage.clone());
        damage.map_or(Ok(()), |why| Err(StorageError::Failed(why)))
    }

    pub(super) async fn fetch_all(
        &self,
        known: &mut Known,
        kind: ObjectKind,
    ) -> Result<(), Failure> {
        let (labels, fields) = kind.selectors();
        let params = ListParams::default().labels(&labels).fields(&fields);
        let own = known.keys().filter(|(other, _)| *other == kind);
        let mut stale: BTreeSet<String> = own.map(|(_, name)| name.clone()).collect();
        let list = within(DEADLINE, self.api(kind).list_metadata(&params)).await?;
        for listed in &list.items {
            if is_current(known, kind, listed) {
                stale.remove(&listed.name_any());
            } else {
                stale.insert(listed.name_any());
            }
        }
        for name in stale {
            self.fetch(known, kind, &name).await?;
        }
        match kind {
            ObjectKind::Secret => self.has_listed_keys.store(true, Release),
            ObjectKind::ConfigMap => self.has_listed_zones.store(true, Release),
        }
        self.report_unread(known);
        Ok(())
    }

    /// Reads one object and serves what it holds. A damaged one keeps what it held before.
    pub(super) async fn fetch(
        &self,
        known: &mut Known,
        kind: ObjectKind,
        name: &str,
    ) -> Result<(), Failure> {
        let (api, id) = (self.api(kind), (kind, name.to_owned()));
        let mut state = Written::clone(&self.published.state());
        let mut found = within(DEADLINE, api.get_opt(name)).await?;
        // New keys would break every trust anchor.
        let holds_keys = !state.keys.is_empty() || !state.signing_keys.is_empty();
        if kind == ObjectKind::Secret && found.is_none() && holds_keys {
            if !self.connection.may_write {
                return Ok(());
            }
            self.restore_keys(&state).await?;
            found = within(DEADLINE, api.get_opt(name)).await?;
        }
        let seen = loop {
            let Some(object) = found else { break None };
            if is_current(known, kind, &object) {
                return Ok(());
            }
            let (apex, stack) = known
                .get(&id)
                .map(|seen| (seen.apex.clone(), seen.stack.clone()))
                .unwrap_or_default();
            let why = match self.read_into(&mut state, kind, &object, &stack).await? {
                Ok(seen) => break Some(seen),
                Err(why) => why,
            };
            // A later write may have merged the chunks away.
            found = within(DEADLINE, api.get_opt(name)).await?;
            if found.as_ref().is_some_and(|it| it.resource_version() == object.resource_version()) {
                let (kind, namespace) = (kind.resource().kind, &self.connection.namespace);
                let damage = format!(
                    "the {kind} {namespace}/{name} cannot be read: {why}; restore or delete it"
                );
                break Some(Seen {
                    damage: Some(damage),
                    ..Seen::sound(object.metadata, apex, stack)
                });
            }
        };
        match seen {
            Some(seen) => _ = known.insert(id, seen),
            None => match known.remove(&id) {
                Some(Seen { apex: Some(apex), .. }) => _ = state.zones.remove(&apex),
                Some(_) => {}
                None => return Ok(()),
            },
        }
        self.published.replace(state);
        self.report_unread(known);
        Ok(())
    }

    /// Puts what `object` holds into `state`. The inner error is damage.
    async fn read_into(
        &self,
        state: &mut Written,
        kind: ObjectKind,
        object: &DynamicObject,
        stack: &Stack,
    ) -> Result<Result<Seen, Invalid>, Failure> {
        let metadata = object.metadata.clone();
        Ok(match kind {
            ObjectKind::ConfigMap => self.read_zone(object, stack).await?.map(|(zone, stack)| {
                let apex = zone.apex.clone();
                state.insert(zone);
                Seen::sound(metadata, Some(apex), stack)
            }),
            ObjectKind::Secret => entry(object, format::KEYS_ENTRY).and_then(|text| {
                let bytes = BASE64.decode(text.as_bytes()).unwrap_or_default();
                format::read_keys(&String::from_utf8_lossy(&bytes), state)?;
                Ok(Seen::sound(metadata, None, Stack::default()))
            }),
        })
    }

    /// Reads the zone of a head, fetching only the layers that `stack` lacks. The inner error is
    /// damage.
    async fn read_zone(
        &self,
        object: &DynamicObject,
        stack: &Stack,
    ) -> Result<Result<(WrittenZone, Stack), Invalid>, Failure> {
        let (api, name) = (self.api(ObjectKind::ConfigMap), object.name_any());
        let head = match entry(object, layers::HEAD_ENTRY).and_then(Head::parse) {
            Ok(head) => head,
            Err(why) => return Ok(Err(why)),
        };
        let (shared, missing) = stack.shared_with(&head);
        let mut texts = vec![String::new(); missing.len()];
        // The newest layers are the first to be merged away.
        for (layer, text) in missing.iter().zip(&mut texts).rev() {
            for chunk_name in layer.chunk_names(&name) {
                let Some(chunk) = within(DEADLINE, api.get_opt(&chunk_name)).await? else {
                    return Ok(Err(invalid!("its chunk {chunk_name} is missing")));
                };
                text.push_str(entry(&chunk, layers::CHUNK_ENTRY).unwrap_or_default());
            }
        }
        let read = self.feed.tasks().blocking(move || shared.read(head, &texts)).await;
        Ok(read.and_then(|(zone, stack)| match format::object_name(&zone.apex) {
            right if right == name => Ok((zone, stack)),
            right => Err(invalid!("it holds {}, which belongs in {right}", zone.apex)),
        }))
    }
}

fn entry<'a>(object: &'a DynamicObject, key: &str) -> Result<&'a str, Invalid> {
    object.data["data"][key].as_str().ok_or(invalid!("it has no {key}"))
}

pub(super) fn is_current(known: &Known, kind: ObjectKind, object: &impl ResourceExt) -> bool {
    let seen = known.get(&(kind, object.name_any())).filter(|seen| !seen.is_due());
    seen.is_some_and(|seen| seen.metadata.resource_version == object.resource_version())
}
