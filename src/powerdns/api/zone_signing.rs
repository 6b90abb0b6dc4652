//! A zone's `dnssec`, `nsec3param` and `nsec3narrow`. The first stands for its keys, which are
//! stored apart from the zone, so these are applied in steps of their own.

use serde_json::Value;

use super::reply::Failure;
use super::{Call, cryptokeys, fields};
use crate::dns::name::Name;
use crate::setting::Setting;
use crate::storage::Scope;
use crate::storage::metadata::{self, NSEC3, NSEC3_NARROW};
use crate::storage::model::Written;
use crate::storage::signing_key::{SigningKey, SigningKeys};

/// What a request sets. What is `None` stays as it is.
pub struct ZoneSigning {
    is_signed: Option<bool>,
    /// Empty for NSEC.
    nsec3: Option<String>,
    is_narrow: bool,
}

impl ZoneSigning {
    /// Refuses what could not be applied, so that the rest of the request is not either.
    pub async fn read(call: &Call, apex: &Name, body: &Value) -> Result<Self, Failure> {
        let is_signed = fields::flag(body, "dnssec")?;
        let nsec3 = fields::optional_text(body, "nsec3param")?.map(str::to_owned);
        let is_narrow = fields::flag(body, "nsec3narrow")?.unwrap_or(false);
        if is_signed == Some(false) && call.service.config.sign.contains(apex) {
            return Err(format!(
                "{apex} is under {}, so \"dnssec\" cannot be false",
                Setting::Sign
            )
            .into());
        }
        match (nsec3.as_deref(), is_signed) {
            (None | Some(""), _) => {}
            // A client that sends a whole zone back switches signing off like this.
            (_, Some(false)) if call.service.storage.signing_keys(apex).await.are_active() => {}
            (Some(text), Some(true)) => _ = metadata::parse_nsec3(text)?,
            (Some(text), None) if call.service.storage.signing_keys(apex).await.are_active() => {
                metadata::parse_nsec3(text)?;
            }
            _ => {
                let why = "has an NSEC3PARAM value, but zone is not DNSSEC secured; set \"dnssec\"";
                return Err(format!("{apex} {why}").into());
            }
        }
        Ok(Self { is_signed, nsec3, is_narrow })
    }

    /// Applies it to a zone that exists.
    pub async fn apply(self, call: &Call, apex: &Name) -> Result<(), Failure> {
        let was_signed =
            self.is_signed.is_some() && call.service.storage.signing_keys(apex).await.are_active();
        let is_marked = call.service.storage.served().zone(apex).header.metadata.is_signed();
        let stops = (was_signed || is_marked) && self.is_signed == Some(false);
        if stops {
            delete_keys(call, apex).await?;
        }
        if let Some(nsec3) = if stops { Some(String::new()) } else { self.nsec3 } {
            let nsec3 = Some(nsec3).filter(|text| !text.is_empty());
            let narrow = (nsec3.is_some() && self.is_narrow).then(|| "1".to_owned());
            let (name, scope) = (apex.clone(), Scope::Zone(apex.clone()));
            let edit = move |state: &mut Written| {
                state.edit_zone(&name, |zone| {
                    zone.header.metadata.set(NSEC3, nsec3.iter().cloned().collect())?;
                    zone.header.metadata.set(NSEC3_NARROW, narrow.iter().cloned().collect())?;
                    Ok::<_, Failure>(())
                })
            };
            call.service.storage.change(scope, edit).await?;
        }
        if !was_signed && self.is_signed == Some(true) {
            let (name, key) = (apex.clone(), SigningKey::generate()?);
            let edit =
                move |state: &mut Written| state.ensure_signed(&name, &key).map_err(Failure::from);
            cryptokeys::change_state(call, apex.clone(), edit).await?;
        }
        Ok(())
    }
}

/// A zone under `--sign` keeps its keys, for when it is made again.
pub async fn delete_keys(call: &Call, apex: &Name) -> Result<(), Failure> {
    if call.service.config.sign.contains(apex)
        || call.service.storage.signing_keys(apex).await.0.is_empty()
            && !call.service.storage.served().zone(apex).header.metadata.is_signed()
    {
        return Ok(());
    }
    let clear = |keys: &mut SigningKeys| {
        keys.0.clear();
        Ok(())
    };
    cryptokeys::change(call, apex.clone(), clear).await
}
