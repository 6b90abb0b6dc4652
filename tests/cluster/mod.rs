//! The binary against a real API server, and against manifests.
#![cfg(all(feature = "cli", feature = "kubernetes"))]

mod cluster_domain;
mod commands;
mod controllers;
mod corefile;
mod faults;
mod gateway;
mod ingress;
mod install;
mod kinds;
mod lab;
mod library;
mod load_balancer;
mod manifests;
mod mirror;
mod nodes;
mod page;
mod provider;
mod replicas;
mod reports;
mod several;
mod sources;
