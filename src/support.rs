//! All that the `zonelet` binary needs beyond the documented API. It may change in any release.

pub use crate::access::api_key::{ApiKey, key_from_variable, read_key_file};
pub use crate::access::{AccessConfig, Secondary};
pub use crate::authority::store::Listed;
pub use crate::authority::synthesis::default_zones;
pub use crate::dns::dnssec::{Dnskey, SHA_256};
pub use crate::dns::name::{self, Name, outermost_plain};
pub use crate::dns::record_type::RecordType;
pub use crate::dns::{question, rdata, wire};
pub use crate::feed::environment::Environment;
pub use crate::feed::parse_value;
pub use crate::forward::{FORWARDED_HOP_LIMIT, RESOLV_CONF, Upstream, name_servers};
pub use crate::net::descriptors::ENOUGH as ENOUGH_DESCRIPTORS;
pub use crate::net::{bind, bind_error, bind_tcp, client, reachable};
pub use crate::powerdns::api::{to_id, turned_off};
pub use crate::powerdns::import::{Request, import};
pub use crate::server::explain::host;
pub use crate::server::instance::Instance;
pub use crate::server::wildcard_among;
pub use crate::setting::Setting;
pub use crate::sources::files::config_files::{ConfigFiles, ConfigSource};
pub use crate::sources::files::zone_file::ZoneFile;
pub use crate::storage::elsewhere::Elsewhere;
pub use crate::storage::restore::Event;
pub use crate::storage::{Local, Place, backup, has_records, read_folder};
pub use crate::tasks::Tasks;
pub use crate::text::problem::{Printable, Problem, Severity, Subject, count};
pub use crate::text::values::{Address, Network};
pub use crate::text::{file as text_file, mistaken};
pub use crate::zonefile::export::NOTE as EXPORT_NOTE;
#[cfg(feature = "kubernetes")]
pub use crate::{
    cluster::api,
    cluster::connection::Connection,
    cluster::locality::{Origin, is_loopback, only_reading},
    sources::kubernetes::cleanup::clean_cluster,
    sources::kubernetes::control::coredns::CoreDnsConfig,
    sources::kubernetes::corefile,
    sources::kubernetes::entry::{Controller, Entry},
    sources::kubernetes::kind::Kind,
    sources::kubernetes::object::{MANAGED_BY, MANAGER, Object, RawObject},
    sources::kubernetes::rights,
    storage::namespace,
};
