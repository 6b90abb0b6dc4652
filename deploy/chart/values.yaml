# Every value, at its default. docs/deploy.md explains how they work together.

image:
  # A release's chart names its own image here. From a checkout, build one with scripts/package.
  repository: zonelet
  # Empty means the chart's version.
  tag: ""
  pullPolicy: IfNotPresent
# Each as {name: SECRET}.
imagePullSecrets: []

# The name of the workload and the Service. Empty means the release's.
fullnameOverride: ""
# DaemonSet or Deployment.
kind: DaemonSet
# For a Deployment.
replicas: 2
# How long a stopping pod keeps answering while it is taken out of the Service.
drainSeconds: 10

# Zones whose names spell addresses.
synthesize: [nip.io, sslip.io]
# Further zones for cluster names.
zones: []
# Zones to sign with DNSSEC. Their keys are kept in a Secret, on which zonelet then gets rights.
sign: []
# File name to text: NAME.zone is served, and NAME.inc is for $INCLUDE.
zoneFiles: {}
# What ns.<zone> gives. Empty means the Service's address.
nsAddresses: []
# Upstreams for names outside every zone: addresses, or "system" for the pod's own.
forward: []

# The ConfigMap in kube-system in which zonelet keeps a block that sends its zones to it: coredns,
# on k3s and under Gardener coredns-custom, or on RKE2 rke2-coredns-rke2-coredns. Empty leaves
# CoreDNS alone.
coredns: ""
# Whether each node sends its queries for the zones in these values, and those under test, to zonelet.
nodeResolver: false
# In place of coredns: each node sends its pods' queries to zonelet, for as long as that answers.
clusterDns:
  enabled: false
  # The address that pods ask. Empty means that of the Service kube-system/kube-dns.
  address: ""
  domain: cluster.local

# The rights that zonelet gets follow these.
kubernetes:
  # Whether to write status, Events, mirrors and load balancer addresses.
  write: true
  sources: [ingress, service, httproute, grpcroute, tlsroute, tcproute, udproute, dnsrecord, dnsendpoint,
    ingressroute, ingressroutetcp, ingressrouteudp, httpproxy, virtualservice, istio-gateway]
  # Empty means all. Each must exist, since it gets a Role.
  namespaces: []
  # The labels of the objects that give names, as for kubectl -l.
  selector: ""
  # Empty means all.
  ingressClasses: []
  dnsrecordTypes: [zonelet, powerdns]
  # The classes whose status to write. Empty means all, or under Gardener this install's share.
  dnsrecordClasses: []
  # Whether to keep a DNSRecord for each Ingress host.
  mirror: true
  # Their type. Empty means the first of dnsrecordTypes, or under Gardener zonelet-mirror.
  mirrorType: ""
  # Served for hosts whose object has no address yet: addresses, node, ingress-controller, or
  # service/NAMESPACE/NAME.
  fallbackAddresses: []
  # The same, served for hosts that would get a loopback address.
  localhostAddresses: []
  # Written into pending LoadBalancer Services that match the selector.
  loadBalancerAddresses: []
  loadBalancerSelector: ""
  # vip: kube-proxy captures those addresses on the Services' ports. proxy: it does not.
  loadBalancerIpMode: vip
  # A Secret of yours in the release's namespace, with a kubeconfig for each further cluster.
  kubeconfigSecret: ""

# The PowerDNS HTTP API.
api:
  # A Secret of yours in the release's namespace. Naming one turns the API on.
  secretName: ""
  # The entry that holds the API key.
  secretKey: apiKey
  # Whether to grant the rights on the Secret in which the tsigkeys and cryptokeys routes keep their keys.
  tsigKeys: false
  # The Service <name>-api.
  service:
    type: ClusterIP
    port: 8081
    annotations: {}

# Keys for RFC 2136 updates and for transfers.
tsig:
  # A Secret of yours in the release's namespace. Naming one turns updates on.
  secretName: ""
  # The entries that hold key files, as tsig-keygen writes them.
  secretKeys: [tsig.key]

# Any other setting of config/zonelet.toml, under its own key, such as {log: {level: debug}}.
config: {}

# The Service for DNS, over UDP and TCP.
service:
  # ClusterIP, NodePort or LoadBalancer.
  type: ClusterIP
  port: 53
  # A fixed address, for resolvers that forward here.
  clusterIP: ""
  # 0 lets the cluster choose.
  nodePort: 0
  # Cluster or Local. Empty means Cluster, or Local under `forward`.
  externalTrafficPolicy: ""
  annotations: {}

# Where the pod answers DNS. "::" takes IPv4 too; a kernel without IPv6 needs "0.0.0.0".
# Under hostNetwork, "node" is the node's own address alone.
listenAddress: "::"
# The pod's own ports, which under hostNetwork are the node's.
ports:
  dns: 1053
  http: 8053
# A port of the node that leads to the pod's DNS port. 0 means none.
hostPort: 0
hostNetwork: false

# For the Prometheus operator, with the Service <name>-metrics.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

networkPolicies:
  # For a namespace that denies all traffic: lets anyone reach zonelet, and it reach anything.
  enabled: false

# No memory limit: all replicas hold the same records, so one would stop them all at once.
resources:
  requests:
    cpu: 10m
    memory: 32Mi
nodeSelector: {}
tolerations: []
affinity: {}
# Empty means none, or under Gardener the one for extensions.
priorityClassName: ""
podLabels: {}
podAnnotations: {}

# Renders nothing, so that Gardener can register a type that another install serves.
registrationOnly: false
# Gardener fills this in.
gardener: {}
