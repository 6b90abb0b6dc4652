//! The Event for a warning. Its name comes from its cause, so that no retry, restart or other
//! replica can make it twice.

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use sha2::{Digest, Sha256};

use crate::sources::kubernetes::kind::Key;
use crate::sources::kubernetes::object::{MANAGED_BY, MANAGER, Object};
use crate::sources::kubernetes::warning::Warning;

pub struct Event {
    pub name: String,
    pub about: Key,
    uid: Box<str>,
    warning: Warning,
}

impl Event {
    pub fn new(object: &Object, warning: &Warning) -> Self {
        let cause = Sha256::digest(format!("{} {}", object.uid, warning.message));
        let name = format!("{MANAGER}.{}", HEXLOWER.encode(&cause[..12]));
        Self { name, about: object.key.clone(), uid: object.uid.clone(), warning: warning.clone() }
    }

    pub fn to_object(&self) -> core::Event {
        let (about, now) = (&self.about, Time(Timestamp::now()));
        core::Event {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                labels: Some([(MANAGED_BY.into(), MANAGER.into())].into()),
                ..Default::default()
            },
            involved_object: ObjectReference {
                api_version: Some(about.kind.api_version()),
                kind: Some(about.kind.names().kind.into()),
                namespace: Some(about.namespace.to_string()),
                name: Some(about.name.to_string()),
                uid: Some(self.uid.to_string()),
                ..Default::default()
            },
            type_: Some("Warning".into()),
            reason: Some(self.warning.reason.to_string()),
            message: Some(self.warning.message.clone()),
            source: Some(EventSource { component: Some(MANAGER.into()), host: None }),
            reporting_component: Some(MANAGER.into()),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            count: Some(1),
            ..Default::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::kubernetes::kind::Kind;
    use crate::sources::kubernetes::object::RawObject;
    use crate::sources::kubernetes::warning::Reason;

    #[test]
    fn names_and_reasons_are_those_of_the_first_release() {
        let raw = RawObject::parse(r#"{"metadata": {"uid": "1234"}}"#).unwrap();
        let object = Object::new(Kind::Ingress, &raw, &Default::default());
        for (reason, text) in [
            (Reason::InvalidValue, "InvalidValue"),
            (Reason::OutsideZones, "OutsideZones"),
            (Reason::Conflict, "Conflict"),
            (Reason::SpelledAddressDiffers, "SpelledAddressDiffers"),
            (Reason::NotAllowed, "NotAllowed"),
            (Reason::SharedPort, "SharedPort"),
        ] {
            let event = Event::new(&object, &Warning::new(reason, "why")).to_object();
            assert_eq!(event.metadata.name.unwrap(), "zonelet.09c06e2fcdc3e7a80629fcd3");
            assert_eq!(event.reason.unwrap(), text);
        }
    }
}
