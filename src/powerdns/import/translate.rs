//! From PowerDNS's settings to zonelet's.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::anyhow;
use data_encoding::HEXLOWER;
use ipnet::IpNet;

use super::installation::Installation;
use super::lua::{self, Synthesizing};
use super::pdns_conf::Settings;
use crate::dns::name::Name;
use crate::invalid::Invalid;
use crate::storage::metadata::{
    ALLOW_TRANSFER_FROM, ALLOW_UPDATE_FROM, ALSO_NOTIFY, SERIAL_EDIT, TRANSFER_KEYS, UPDATE_KEYS,
};
use crate::storage::model::{Kind, Written};
use crate::text::values::{parse_network, parse_server};

const LOOPBACK: &str = "127.0.0.0/8,::1";

/// What goes into the config.
pub struct Translated {
    pub listen: Vec<SocketAddr>,
    pub http: SocketAddr,
    /// Set if anything is stored, since `set`, `backup` and `export` need one.
    pub api_key: Option<String>,
    pub api_allow_from: Vec<IpNet>,
    pub rotate: bool,
    pub synthesizing: BTreeMap<Name, Synthesizing>,
    pub forward: Vec<SocketAddr>,
    pub allow_update: Vec<IpNet>,
    pub allow_transfer: Vec<IpNet>,
    pub notify: Vec<SocketAddr>,
}

pub fn translate(
    settings: &mut Settings,
    given_key: Option<String>,
    is_trial: bool,
    installation: &mut Installation,
) -> anyhow::Result<Translated> {
    let mut reader = Reader { settings, installation };
    let port = reader.port("local-port", 53)?;
    let mut listen = reader.each("local-address", "0.0.0.0,::", |text| parse_server(text, port));
    listen.extend(reader.each("local-ipv6", "", |text| parse_server(text, port)));
    let mut allow_transfer = reader.networks("allow-axfr-ips");
    if reader.settings.is_on("disable-axfr") {
        allow_transfer.clear();
        let why = "disable-axfr was on, and this would allow transfers";
        reader.drop_metadata(&[TRANSFER_KEYS, ALLOW_TRANSFER_FROM], why);
    }
    let mut notify = reader.each("also-notify", "", |text| parse_server(text, 53));
    if reader.settings.is_on("primary") | reader.settings.is_on("master") {
        let why = "only listed addresses are notified; add the secondaries to notify in the config";
        reader.installation.leave_out("NOTIFY to each zone's name servers", why);
    } else {
        notify.clear();
    }
    if is_trial {
        notify.clear();
        reader.drop_metadata(&[ALSO_NOTIFY], "a trial notifies nobody");
    }
    let allow_update = reader.updates();
    reader.secondaries();
    reader.serials();
    let rotate = !reader.settings.is_on("no-shuffle");
    let mut forward = reader.each("resolver", "", |text| parse_server(text, 53));
    if !reader.settings.is_on("expand-alias") {
        forward.clear();
    }
    reader.settings.text("enable-lua-records");
    let synthesizing = lua::translate(reader.installation);
    let (mut http, api_key) = reader.api(given_key)?;
    if is_trial {
        (listen, http) = (vec![([127, 0, 0, 1], 1053).into()], ([127, 0, 0, 1], 8053).into());
    }
    let mut api_allow_from = reader.networks("webserver-allow-from");
    if api_allow_from.is_empty() {
        api_allow_from = LOOPBACK.split(',').filter_map(|it| parse_network(it).ok()).collect();
    }
    Ok(Translated {
        listen,
        http,
        api_key,
        api_allow_from,
        rotate,
        synthesizing,
        forward,
        allow_update,
        allow_transfer,
        notify,
    })
}

struct Reader<'a> {
    settings: &'a mut Settings,
    installation: &'a mut Installation,
}

impl Reader<'_> {
    fn leave_out(&mut self, key: &str, why: &str) {
        self.installation.leave_out(self.settings.describe(key), why);
    }

    /// Takes these kinds out of every zone's metadata.
    fn drop_metadata(&mut self, kinds: &[&str], why: &str) {
        for (apex, zone) in self.installation.state.zones.clone() {
            for kind in kinds.iter().filter(|kind| !zone.header.metadata.get(kind).is_empty()) {
                self.installation.drop_metadata(&apex, kind, why);
            }
        }
    }

    fn port(&mut self, key: &str, default: u16) -> anyhow::Result<u16> {
        let port = self.settings.text(key).map_or(Ok(default), |text| text.parse());
        port.map_err(|_| anyhow!("{} must be a port number", self.settings.describe(key)))
    }

    fn each<T>(
        &mut self,
        key: &str,
        default: &str,
        parse: impl Fn(&str) -> Result<T, Invalid>,
    ) -> Vec<T> {
        let items = self.settings.list(key, default);
        items
            .iter()
            .filter_map(|item| parse(item).map_err(|why| self.leave_out(key, &why)).ok())
            .collect()
    }

    fn networks(&mut self, key: &str) -> Vec<IpNet> {
        // Without its exceptions, a list would admit more than it did.
        if self.settings.list(key, "").iter().any(|item| item.starts_with('!')) {
            self.leave_out(key, "lists with ! are not supported; name the networks to admit");
            return Vec::new();
        }
        self.each(key, LOOPBACK, parse_network)
    }

    fn secondaries(&mut self) {
        let is_on = self.settings.is_on("secondary") | self.settings.is_on("slave");
        let zones = &self.installation.state.zones;
        if !is_on && zones.values().any(|zone| zone.header.kind == Kind::Slave) {
            self.leave_out("secondary", "it was off, but zonelet follows every secondary zone");
        }
    }

    /// A zone keeps the rule by which its serial was served, or its secondaries would see it fall.
    fn serials(&mut self) {
        let [plain, signed] = ["default-soa-edit", "default-soa-edit-signed"]
            .map(|key| self.settings.text(key).filter(|rule| !rule.is_empty()));
        let Installation { state, files, .. } = &*self.installation;
        for apex in Vec::from_iter(state.zones.keys().chain(files.keys()).cloned()) {
            let zone = self.installation.state.zone(&apex);
            let rule = signed
                .as_ref()
                .filter(|_| self.installation.state.signing_keys_of(&apex).are_active());
            if let Some(rule) = rule.or(plain.as_ref())
                && zone.header.metadata.get(SERIAL_EDIT).is_empty()
            {
                self.installation.add_metadata(&apex, SERIAL_EDIT, rule);
            }
        }
    }

    /// Returns the networks that may send unsigned updates. In PowerDNS the same ones bound signed
    /// updates, which in zonelet only a zone's own list does.
    fn updates(&mut self) -> Vec<IpNet> {
        let is_on = self.settings.is_on("dnsupdate");
        let takes_unsigned = !self.settings.is_on("dnsupdate-require-tsig") && is_on;
        let networks = self.networks("allow-dnsupdate-from");
        for (apex, zone) in self.installation.state.zones.clone() {
            let metadata = &zone.header.metadata;
            let has_keys = !metadata.get(UPDATE_KEYS).is_empty();
            let has_sources = !networks.is_empty() || !metadata.get(ALLOW_UPDATE_FROM).is_empty();
            match (is_on && has_sources, has_keys) {
                (true, true) => networks.iter().for_each(|network| {
                    self.installation.add_metadata(&apex, ALLOW_UPDATE_FROM, &network.to_string());
                }),
                (true, false) if takes_unsigned && networks.is_empty() => {
                    self.installation.leave_out(
                        format!("unsigned updates of {apex}"),
                        "a zone's networks count only if allow-update in the config names one too",
                    )
                }
                (false, true) => {
                    let why = "the server took no updates of it, and this would turn them on";
                    self.installation.drop_metadata(&apex, UPDATE_KEYS, why);
                }
                _ => {}
            }
        }
        if takes_unsigned { networks } else { Vec::new() }
    }

    fn api(&mut self, given_key: Option<String>) -> anyhow::Result<(SocketAddr, Option<String>)> {
        let port = self.port("webserver-port", 8081)?;
        let addresses = self.each("webserver-address", "", |text| parse_server(text, port));
        let has_api = self.settings.is_on("api");
        let has_http = self.settings.is_on("webserver") || has_api || given_key.is_some();
        let http = addresses
            .first()
            .copied()
            .filter(|_| has_http)
            .unwrap_or(([127, 0, 0, 1], port).into());
        let own_key =
            self.settings.text("api-key").filter(|key| has_api && !key.is_empty() && key != "***");
        let state = &self.installation.state;
        let key = match given_key.or(own_key) {
            Some(key) => key,
            None if *state == Written::default() => return Ok((http, None)),
            None => {
                let why = "zonelet's commands need a key, so a random one is in the file api-key";
                self.installation.leave_out("running without an API key", why);
                new_key()?
            }
        };
        Ok((http, Some(key)))
    }
}

fn new_key() -> anyhow::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|why| anyhow!("no random key can be made: {why}"))?;
    Ok(HEXLOWER.encode(&bytes))
}
