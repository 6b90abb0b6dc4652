apiVersion: v2
name: zonelet
description: An authoritative DNS server for labs and development clusters
type: application
version: 0.3.0
appVersion: 0.3.0
keywords: [dns, gardener, nip.io]
