{{- /* Mistakes that the schema cannot see, or cannot explain. This renders nothing. */}}
{{- $v := .Values }}

{{- $name := include "zonelet.name" . }}
{{- if not (regexMatch "^[a-z]([-a-z0-9]*[a-z0-9])?$" $name) }}
{{- fail (printf "%q cannot name a Service; set fullnameOverride to a letter followed by letters, digits and dashes" $name) }}
{{- end }}
{{- if regexMatch "[:@][^/]*$" $v.image.repository }}
{{- fail "image.repository holds a tag or digest; move that to image.tag" }}
{{- end }}

{{- range $list := list "synthesize" "zones" }}
{{- range get $v $list }}
{{- if not (regexMatch "^(\\.|([-_/a-zA-Z0-9]{1,63}\\.)*[-_/a-zA-Z0-9]{1,63}\\.?)$" .) }}
{{- fail (printf "%s: %q is not a zone; write one plain name per item, such as lab.test" $list .) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $file, $_ := $v.zoneFiles }}
{{- if not (regexMatch "^[-_a-zA-Z0-9][-._a-zA-Z0-9]*\\.(zone|inc)$" $file) }}
{{- fail (printf "zoneFiles: %q would not be served; name it like lab.test.zone, or like hosts.inc for $INCLUDE" $file) }}
{{- end }}
{{- end }}
{{- $sources := list }}
{{- range include "zonelet.kinds" . | fromYamlArray }}{{ $sources = concat $sources .sources | uniq }}{{ end }}
{{- range $v.kubernetes.sources }}
{{- if not (has . $sources) }}
{{- fail (printf "kubernetes.sources: %q is none of %s" . (join ", " $sources)) }}
{{- end }}
{{- end }}
{{- range $v.forward }}
{{- if not (regexMatch "^([-_.a-zA-Z0-9]+=)?(system|[0-9]+(\\.[0-9]+){3}(:[0-9]+)?|[][0-9a-fA-F.]*:[][0-9a-fA-F.]*:[][0-9a-fA-F.:]*)$" .) }}
{{- fail (printf "forward: %q is not an upstream; write an address such as 10.96.0.10 or [fd00::a]:53, ZONE=ADDRESS, or system" .) }}
{{- end }}
{{- end }}

{{- /* Ports, mounts and rights follow these values, so the config must not go round them. */}}
{{- $owned := dict
  "listen" "listenAddress and ports.dns" "http" "ports.http" "drain" "drainSeconds"
  "synthesize" "synthesize" "zones" "zones" "zone-files" "zoneFiles" "ns-addresses" "nsAddresses"
  "reuse-port" "hostNetwork" "forward" "forward" "sign" "sign" "kubernetes" "kubernetes" }}
{{- range $key, $value := $owned }}
{{- if hasKey $v.config $key }}
{{- fail (printf "config.%s is set by the chart; use the value %s" $key $value) }}
{{- end }}
{{- end }}
{{- range $key, $fix := dict "api-key-file" "use api.secretName" "tsig-key-files" "use tsig.secretName" "data-dir" "leave it out, as records are kept in ConfigMaps" }}
{{- if hasKey ($v.config.dynamic | default dict) $key }}
{{- fail (printf "config.dynamic.%s names a path that the pod lacks; %s" $key $fix) }}
{{- end }}
{{- end }}
{{- if hasKey $v.config "tls" }}
{{- fail "config.tls: the chart has no ports or certificate for encrypted DNS; leave it out" }}
{{- end }}
{{- range $key, $_ := include "zonelet.selector" . | fromYaml }}
{{- if hasKey ($v.podLabels | default dict) $key }}
{{- fail (printf "podLabels: %s selects the pods; leave it out" $key) }}
{{- end }}
{{- end }}

{{- if and (not $v.kubernetes.write) (or $v.sign $v.api.secretName $v.tsig.secretName $v.kubernetes.loadBalancerAddresses $v.coredns) }}
{{- fail "sign, coredns, api.secretName, tsig.secretName and kubernetes.loadBalancerAddresses write to the cluster; set kubernetes.write to true" }}
{{- end }}
{{- if and (or $v.coredns $v.nodeResolver) (ne (int $v.service.port) 53) }}
{{- fail "coredns and nodeResolver send queries to port 53; leave service.port at that" }}
{{- end }}
{{- if and (include "zonelet.clusterDns" .) $v.coredns }}
{{- fail "clusterDns takes the place of coredns; leave that empty, and delete its block from the Corefile" }}
{{- end }}
{{- if and (include "zonelet.clusterDns" .) $v.kubernetes.namespaces }}
{{- fail "clusterDns answers for the Services of all namespaces; leave kubernetes.namespaces empty" }}
{{- end }}
{{- if and $v.api.tsigKeys (not $v.api.secretName) }}
{{- fail "api.tsigKeys is about routes of the API; turn that on with api.secretName" }}
{{- end }}
{{- if and (eq $v.listenAddress "node") (not $v.hostNetwork) }}
{{- fail "listenAddress: a pod has the node's address only under hostNetwork; set that" }}
{{- end }}
{{- /* No one spelling of address and port would suit both IPv4 and IPv6 nodes. */}}
{{- if and (eq $v.listenAddress "node") (ne (int $v.ports.dns) 53) }}
{{- fail "listenAddress: node is for sharing port 53 with a local resolver; set ports.dns to 53" }}
{{- end }}
{{- if eq (int $v.ports.dns) (int $v.ports.http) }}
{{- fail "ports.dns and ports.http are the same; change one" }}
{{- end }}
{{- if and $v.hostNetwork $v.hostPort }}
{{- fail "hostNetwork already uses the node's ports; leave hostPort out, and set ports.dns" }}
{{- end }}
{{- if and (eq $v.service.type "ClusterIP") (or $v.service.nodePort $v.service.externalTrafficPolicy) }}
{{- fail "service.nodePort and service.externalTrafficPolicy need service.type NodePort or LoadBalancer" }}
{{- end }}
