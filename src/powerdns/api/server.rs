//! What the API says of the server.

use serde_json::{Value, json};

use super::{Backend, SERVER, zones};
use crate::text::values::Network;

/// The release of PowerDNS whose API this is closest to. Clients choose their ways by it.
pub const VERSION: &str = "4.9.12";

pub fn versions() -> Value {
    json!([{ "server_url": "/api/v1/servers{/server}", "api_features": [] }])
}

pub fn summary() -> Value {
    json!({
        "id": "localhost",
        "type": "Server",
        "daemon_type": "authoritative",
        "version": VERSION,
        "url": SERVER,
        "zones_url": format!("{SERVER}/zones{{/zone}}"),
        "config_url": format!("{SERVER}/config{{/config_setting}}"),
        "autoprimaries_url": format!("{SERVER}/autoprimaries{{/autoprimary}}"),
    })
}

/// The settings with which PowerDNS would behave as zonelet does.
pub fn settings(Backend { service, context, .. }: &Backend) -> Value {
    let config = &service.config;
    let list = |items: Vec<String>| items.join(",");
    let networks = |all: &[Network]| list(all.iter().map(|it| it.0.to_string()).collect());
    let api_allow_from = match &config.api_allow_from[..] {
        [] => "0.0.0.0/0,::/0".into(),
        listed => networks(listed),
    };
    let rotates = service.feed.served().zones().any(|zone| zone.settings().rotate);
    let settings = [
        ("allow-axfr-ips", networks(&config.allow_transfer)),
        ("allow-dnsupdate-from", networks(&config.allow_update)),
        ("also-notify", list(config.notify.iter().map(|it| it.0.to_string()).collect())),
        ("api", "yes".into()),
        ("api-key", "***".into()),
        ("autosecondary", "no".into()),
        ("daemon", "no".into()),
        ("default-soa-content", zones::DEFAULT_SOA.into()),
        ("default-soa-edit", String::new()),
        ("default-ttl", zones::DEFAULT_TTL.to_string()),
        ("disable-axfr", "no".into()),
        ("dname-processing", "yes".into()),
        ("dnsupdate", "yes".into()),
        ("enable-lua-records", "no".into()),
        ("expand-alias", "yes".into()),
        ("no-shuffle", if rotates { "no" } else { "yes" }.into()),
        ("outgoing-axfr-expand-alias", "yes".into()),
        ("primary", "yes".into()),
        ("secondary", "yes".into()),
        ("server-id", context.service.responder.identity.clone()),
        ("svc-autohints", "no".into()),
        ("version-string", context.service.responder.version.clone()),
        ("webserver", "yes".into()),
        ("webserver-allow-from", api_allow_from),
    ];
    let setting = |(name, value)| json!({ "name": name, "type": "ConfigSetting", "value": value });
    settings.into_iter().map(setting).collect()
}
