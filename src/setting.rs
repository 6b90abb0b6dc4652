//! The settings that messages name. A program says once how its users spell them, so no message
//! holds a flag, and none is edited afterwards.

use std::fmt;
use std::sync::OnceLock;

use strum::EnumProperty;

/// How a program's users write a setting, with the value if there is one.
pub type Spelling = fn(Setting, Option<&str>) -> String;

static SPELLING: OnceLock<Spelling> = OnceLock::new();

/// A setting that a fix names. It shows as the program spells it, else as the library's item.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, EnumProperty, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Setting {
    #[strum(props(item = "WrittenRecords::allow_update"))]
    AllowUpdate,
    #[strum(props(item = "WrittenRecords::api_key_file"))]
    ApiKeyFile,
    #[strum(props(item = "Config::cluster_domain"))]
    ClusterDomain,
    #[strum(props(item = "WrittenRecords::in_folder"))]
    DataDir,
    #[strum(props(item = "Config::dnsrecord_classes"))]
    DnsrecordClass,
    #[strum(props(item = "Config::dnsrecord_types"))]
    DnsrecordType,
    #[strum(props(item = "Config::fallback_addresses"))]
    FallbackAddress,
    #[strum(props(item = "Builder::faults"))]
    Faults,
    #[strum(props(item = "Builder::forward"))]
    Forward,
    #[strum(props(item = "LocalRecords::hosts_file"))]
    HostsFile,
    #[strum(props(item = "Config::ingress_classes"))]
    IngressClass,
    #[strum(props(item = "Config::load_balancer_selector"))]
    LoadBalancerSelector,
    #[strum(props(item = "Manifests::new"))]
    Manifests,
    #[strum(props(item = "Config::namespaces"))]
    Namespace,
    #[strum(props(item = "Builder::prefer_status"))]
    Prefer,
    #[strum(props(item = "Http::recent_queries"))]
    RecentQueries,
    #[strum(props(item = "Builder::resolv_file"))]
    ResolvFile,
    #[strum(props(item = "WrittenRecords::secondary"))]
    Secondary,
    #[strum(props(item = "Config::selector"))]
    Selector,
    #[strum(props(item = "WrittenRecords::sign"))]
    Sign,
    #[strum(props(item = "WrittenRecords::tsig_key_file"))]
    TsigKeyFile,
    #[strum(props(item = "Kubernetes::read_only"))]
    Write,
    #[strum(props(item = "Builder::zone"))]
    Zone,
}

impl Setting {
    /// Sets the spelling for the whole process. Only the first call counts.
    #[cfg(feature = "cli")]
    pub fn spell_with(spelling: Spelling) {
        _ = SPELLING.set(spelling);
    }

    /// The setting with this value.
    pub fn with(self, value: &str) -> String {
        self.spell(Some(value))
    }

    fn spell(self, value: Option<&str>) -> String {
        SPELLING.get().map_or(as_library_item as Spelling, |spelling| *spelling)(self, value)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spell(None))
    }
}

fn as_library_item(setting: Setting, value: Option<&str>) -> String {
    let item = setting.get_str("item").unwrap_or_default();
    match (setting, value) {
        (Setting::Zone, Some(zone)) => format!("{item} with {zone}"),
        // The other items are switches.
        _ => item.into(),
    }
}
