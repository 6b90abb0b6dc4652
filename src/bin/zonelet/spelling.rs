//! How the library's messages spell a setting: as a flag, or for a server under Helm as a value.

use zonelet::support::Setting;

pub fn as_flag(setting: Setting, value: Option<&str>) -> String {
    let flag: &str = setting.into();
    value.map_or(format!("--{flag}"), |value| format!("--{flag} {value}"))
}

/// A setting for which the chart has no value is spelled as a flag.
pub fn as_chart_value(setting: Setting, value: Option<&str>) -> String {
    match (chart_value(setting), value) {
        (Some(name), Some(value)) => format!("{value} in the chart value {name}"),
        (Some(name), None) => format!("the chart value {name}"),
        (None, _) => as_flag(setting, value),
    }
}

fn chart_value(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::AllowUpdate => "config.dynamic.allow-update",
        Setting::ApiKeyFile => "api.secretName",
        Setting::DnsrecordClass => "kubernetes.dnsrecordClasses",
        Setting::DnsrecordType => "kubernetes.dnsrecordTypes",
        Setting::FallbackAddress => "kubernetes.fallbackAddresses",
        Setting::Faults => "config.faults",
        Setting::Forward => "forward",
        Setting::IngressClass => "kubernetes.ingressClasses",
        Setting::LoadBalancerSelector => "kubernetes.loadBalancerSelector",
        Setting::Prefer => "config.prefer",
        Setting::RecentQueries => "config.admin.recent-queries",
        Setting::Selector => "kubernetes.selector",
        Setting::Sign => "sign",
        Setting::TsigKeyFile => "tsig.secretName",
        Setting::Zone => "zones",
        _ => return None,
    })
}

#[cfg(all(test, feature = "kubernetes"))]
mod tests {
    use clap::Args;
    use strum::VariantArray;

    use super::*;
    use crate::config::Flags;

    #[test]
    fn each_setting_is_a_flag_and_each_value_is_one_of_the_charts() {
        let serve = Flags::augment_args(clap::Command::new("serve"));
        let values = include_str!("../../../deploy/chart/values.yaml");
        let config = include_str!("../../../config/zonelet.toml");
        for &setting in Setting::VARIANTS {
            let flag: &str = setting.into();
            assert!(serve.get_arguments().any(|it| it.get_long() == Some(flag)), "{flag}");
            let Some(value) = chart_value(setting) else { continue };
            let key = value.rsplit('.').next().unwrap();
            match value.starts_with("config.") {
                true => assert!(config.contains(&format!("{key} =")), "{value}"),
                false => assert!(values.contains(&format!("{key}:")), "{value}"),
            }
        }
    }
}
