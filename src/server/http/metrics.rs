//! Prometheus metrics for queries, zones and sources, read from their owners at each scrape.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::feed::context::Context;
use crate::feed::health::{Health, SourceState};
use crate::forward::{Cache, Forwarder, State, UpstreamStatus};
use crate::net::{LATENCY_BUCKETS, Service};

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn register(context: &Context) {
    let Context { service, forwarder, health, .. } = context.clone();
    let collector = Core { service, forwarder, health };
    context.metrics().register_collector(Box::new(collector));
}

pub(super) fn render(context: &Context) -> Response {
    let mut body = String::new();
    match text::encode(&mut body, &context.metrics()) {
        Ok(()) => ([(header::CONTENT_TYPE, CONTENT_TYPE)], body).into_response(),
        Err(fmt::Error) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

struct Core {
    service: Arc<Service>,
    forwarder: Option<Arc<Forwarder>>,
    health: Health,
}

impl fmt::Debug for Core {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Core")
    }
}

impl Collector for Core {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.encode_queries(&mut encoder)?;
        self.encode_sources(&mut encoder)?;
        self.encode_cache(&mut encoder)?;
        self.encode_upstreams(&mut encoder)?;
        let snapshot = self.service.store.snapshot();
        let records = snapshot.zones().map(|zone| zone.records()).sum();
        for (name, help, value) in [
            ("zones", "Zones served.", snapshot.zones().count()),
            ("records", "Stored records in all zones.", records),
            (
                "signature_cache_bytes",
                "Memory of kept signatures.",
                snapshot.signatures().size() as usize,
            ),
            ("ready", "1 once every source has loaded.", self.health.is_ready().into()),
        ] {
            let metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            ConstGauge::new(value as i64).encode(metric)?;
        }
        Ok(())
    }
}

impl Core {
    fn encode_queries(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        fn or_other(value: Option<impl Display>) -> String {
            value.map_or("other".into(), |value| value.to_string())
        }
        let totals = self.service.totals();
        let help = "Requests answered.";
        let mut family = encoder.encode_descriptor("queries", help, None, MetricType::Counter)?;
        for &(transport, rtype, code, count) in &totals.replies {
            let labels = [
                ("transport", transport.to_string()),
                ("type", or_other(rtype)),
                ("code", or_other(code)),
            ];
            ConstCounter::new(count).encode(family.encode_family(&labels)?)?;
        }

        let signed = self.service.store.peek().signatures().made();
        for (name, help, count) in [
            ("ignored_packets", "Responses and scraps, which get no reply.", totals.unanswered),
            ("rate_limited", "UDP requests that were over the rate limit.", totals.limited),
            ("signed_sets", "Record sets that were signed for a query.", signed),
            ("signing_overflows", "UDP queries sent to TCP for a signature.", totals.unsigned),
        ] {
            let metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            ConstCounter::new(count).encode(metric)?;
        }

        let help = "Time from receiving a UDP batch to having sent its replies, for 1 batch in 64.";
        let bounds =
            LATENCY_BUCKETS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(totals.latency).collect();
        let (sum, count) = (totals.latency_sum.as_secs_f64(), totals.latency.iter().sum());
        encoder
            .encode_descriptor("query_duration_seconds", help, None, MetricType::Histogram)?
            .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }

    fn encode_cache(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let none = Cache::default();
        let cache = self.forwarder.as_ref().map_or(&none, |forwarder| &forwarder.cache);
        let (counts, help) = (&cache.counts, "Forwarded queries, by where their answer came from.");
        let mut family =
            encoder.encode_descriptor("cache_lookups", help, None, MetricType::Counter)?;
        for (result, count) in
            [("hit", &counts.hits), ("miss", &counts.misses), ("stale", &counts.stale)]
        {
            ConstCounter::new(count.load(Relaxed))
                .encode(family.encode_family(&[("result", result)])?)?;
        }
        for (name, help, value) in [
            ("cache_entries", "Answers in the cache.", cache.count()),
            ("cache_bytes", "The memory that they take.", cache.size()),
        ] {
            let metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            ConstGauge::new(value as i64).encode(metric)?;
        }
        Ok(())
    }

    fn encode_upstreams(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let statuses = self.forwarder.iter().flat_map(|forwarder| forwarder.routes.statuses());
        let upstreams = Vec::from_iter(
            statuses.map(|it| (vec![label("upstream", &it.address), label("zone", &it.zone)], it)),
        );

        let help = "1 for the state that an upstream is in.";
        let mut family =
            encoder.encode_descriptor("upstream_state", help, None, MetricType::Gauge)?;
        for (labels, upstream) in &upstreams {
            for state in [State::Untried, State::Working, State::Slow, State::Failing] {
                let labels = [&labels[..], &[("state", state.to_string())]].concat();
                let value = i64::from(upstream.state == state);
                ConstGauge::new(value).encode(family.encode_family(&labels)?)?;
            }
        }

        let since: fn(&UpstreamStatus) -> Option<f64> = |it| Some(it.since.as_second() as f64);
        for (name, help, value) in [
            ("upstream_state_since_seconds", "The Unix time at which that state began.", since),
            ("upstream_delay_seconds", "The mean time that its answers take.", |it| {
                Some(it.delay_ms? / 1e3)
            }),
        ] {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, upstream) in &upstreams {
                if let Some(value) = value(upstream) {
                    ConstGauge::new(value).encode(family.encode_family(labels)?)?;
                }
            }
        }
        Ok(())
    }

    fn encode_sources(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let sources = self.health.statuses();

        let help = "1 for the state that a source is in.";
        let mut family =
            encoder.encode_descriptor("source_state", help, None, MetricType::Gauge)?;
        for source in &sources {
            for state in
                [SourceState::Loading, SourceState::Synced, SourceState::Failing, SourceState::Off]
            {
                let labels = [label("source", &source.name), ("state", state.to_string())];
                let value = i64::from(source.state == state);
                ConstGauge::new(value).encode(family.encode_family(&labels)?)?;
            }
        }

        let (name, help) =
            ("source_age_seconds", "Time since a source was last current; 0 while it is.");
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for source in &sources {
            let age = match (source.state, source.synced_at) {
                (SourceState::Synced, _) => 0.0,
                (_, Some(at)) => Timestamp::now().duration_since(at).as_secs_f64(),
                (_, None) => continue,
            };
            ConstGauge::new(age).encode(family.encode_family(&[label("source", &source.name)])?)?;
        }
        Ok(())
    }
}

/// Label values are not escaped for us, and a source's name may hold a path.
fn label(key: &'static str, value: &str) -> (&'static str, String) {
    (key, value.replace(['"', '\\', '\n'], "_"))
}
