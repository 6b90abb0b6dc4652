//! The status page follows a real cluster.

use serde_json::json;

use super::lab::*;
use crate::support::browser::Browser;
use crate::support::cluster::Cluster;

#[test]
#[ignore = "needs chromium"]
fn an_open_explanation_follows_the_cluster_and_its_failure() {
    let cluster = Cluster::start();
    let lab = Lab::within(&cluster);
    let server = lab.serve("");
    let browser = Browser::open(&server, "#explain?name=shop.lab.test");
    browser.wait_for("explanation", "NXDOMAIN");
    // The explanation may come before the first status. This cluster has no CRDs, which is no fault.
    browser.wait_for("about", "version");
    assert_eq!(browser.text("state"), "ready");
    for address in ["192.0.2.1", "192.0.2.2"] {
        lab.apply(ingress("shop", &["shop.lab.test"], &[address]));
        browser.wait_for("explanation", &format!("IN A {address}"));
    }
    browser.show("records");
    browser.type_into("#search", &format!("{}/shop", lab.namespace));
    browser.wait_for("record-rows", "192.0.2.2");
    assert_eq!(browser.text("record-count"), "1 set");

    cluster.stop_api_server();
    browser.wait_for("state", "error");
    browser.click("#state");
    browser.wait_for("problems", "cannot read it from the API server: ");
    browser.wait_for("source-names", "kubernetes\tfailing");
    browser.post("/back", json!({}));
    browser.wait_for("record-rows", "192.0.2.2");
    browser.click("#record-rows a");
    browser.wait_for("explanation", "this may be out of date, as");
}
