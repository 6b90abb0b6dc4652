{{/* The text of zonelet.toml. */}}
{{- define "zonelet.config" -}}
{{- $v := .Values -}}
{{- $k := $v.kubernetes -}}
{{- /* For "node", a variable of the pod beats this. */ -}}
{{- $address := ternary "::" $v.listenAddress (eq $v.listenAddress "node") -}}
{{- $isV6 := contains ":" $address -}}
{{- $cluster := dict
  "enabled" true
  "write" (ternary "on" "off" $k.write)
  "sources" $k.sources
  "namespaces" $k.namespaces
  "selector" $k.selector
  "ingress-classes" $k.ingressClasses
  "dnsrecord-classes" (splitList "," (include "zonelet.classes" .))
  "mirror" $k.mirror
  "fallback-addresses" $k.fallbackAddresses
  "load-balancer-addresses" $k.loadBalancerAddresses
  "load-balancer-selector" $k.loadBalancerSelector -}}
{{- /* To name a type is to take its records over from any other provider. */ -}}
{{- if or (include "zonelet.gardenerInstall" .) (ne (join "," $k.dnsrecordTypes) "zonelet,powerdns") -}}
{{- $_ := set $cluster "dnsrecord-types" $k.dnsrecordTypes -}}
{{- end -}}
{{- with $k.loadBalancerIpMode }}{{ $_ := set $cluster "load-balancer-ip-mode" . }}{{ end -}}
{{- /* A mirror of a registered type would keep gardenlet from deleting its seed. */ -}}
{{- with $k.mirrorType | default (ternary "" "zonelet-mirror" (empty (include "zonelet.gardenerInstall" .))) -}}
{{- $_ := set $cluster "mirror-type" . -}}
{{- end -}}
{{- if $k.kubeconfigSecret -}}
{{- $_ := set $cluster "extra-kubeconfigs" (list "/etc/zonelet/clusters") -}}
{{- end -}}
{{- range $key, $value := dict "localhost-addresses" $k.localhostAddresses "coredns" $v.coredns -}}
{{- if $value }}{{ $_ := set $cluster $key $value }}{{ end -}}
{{- end -}}
{{- $config := dict
  "listen" (list (printf (ternary "[%s]:%d" "%s:%d" $isV6) $address (int $v.ports.dns)))
  "http" (printf "%s:%d" (ternary "[::]" "0.0.0.0" $isV6) (int $v.ports.http))
  "drain" (printf "%ds" (include "zonelet.drainSeconds" . | int))
  "synthesize" $v.synthesize
  "zones" $v.zones
  "ns-addresses" ($v.nsAddresses | default (compact (list $v.service.clusterIP)))
  "forward" (include "zonelet.forward" . | fromJsonArray)
  "kubernetes" $cluster -}}
{{- if include "zonelet.clusterDns" . -}}
{{- $_ := set $cluster "cluster-domain" (include "zonelet.clusterDomain" .) -}}
{{- /* Pods need not have private addresses. */ -}}
{{- if and (eq $v.service.type "ClusterIP") (not $v.hostNetwork) (not $v.hostPort) -}}
{{- $_ := set $config "forward-for" (list "0.0.0.0/0" "::/0") -}}
{{- end -}}
{{- end -}}
{{- if $v.hostNetwork -}}
{{- $_ := set $config "reuse-port" true -}}
{{- end -}}
{{- with $v.sign }}{{ $_ := set $config "sign" . }}{{ end -}}
{{- if $v.zoneFiles -}}
{{- $_ := set $config "zone-files" (list "/etc/zonelet/zones") -}}
{{- end -}}
{{- $config = merge (deepCopy $v.config) (dict "dynamic" dict) | mergeOverwrite $config -}}
{{- if $v.api.secretName -}}
{{- $_ := set $config.dynamic "api-key-file" (print "/etc/zonelet/api/" $v.api.secretKey) -}}
{{- end -}}
{{- if $v.tsig.secretName -}}
{{- $files := list -}}
{{- range $v.tsig.secretKeys }}{{ $files = append $files (print "/etc/zonelet/tsig/" .) }}{{ end -}}
{{- $_ := set $config.dynamic "tsig-key-files" $files -}}
{{- end -}}
{{- include "zonelet.toml" $config -}}
{{- end }}

{{/*
The upstreams, as JSON. CoreDNS does not follow an alias that leaves zonelet's zones. Nor does a
node, and hostPort 53 takes all names, even those meant for 127.0.0.53.
*/}}
{{- define "zonelet.forward" -}}
{{- $v := .Values -}}
{{- $clusterDns := include "zonelet.clusterDns" . -}}
{{- $lacksUpstream := or $clusterDns $v.coredns $v.nodeResolver (eq (int $v.hostPort) 53) -}}
{{- range $v.forward }}{{ $lacksUpstream = and $lacksUpstream (contains "=" .) }}{{ end -}}
{{ if $lacksUpstream }}{{ append $v.forward ($clusterDns | default "system") | toJson }}{{ else }}{{ toJson $v.forward }}{{ end }}
{{- end }}

{{/*
On the node's network a stopping pod shares its ports with its successor, whose readiness probe it
must not fail three times.
*/}}
{{- define "zonelet.drainSeconds" -}}
{{ min (int .Values.drainSeconds) (ternary 3 3600 .Values.hostNetwork) }}
{{- end }}

{{/* Helm's own toToml writes 60 as 60.0, which is no TTL. */}}
{{- define "zonelet.toml" -}}
{{- range $key, $value := . -}}
{{- if not (kindIs "map" $value) -}}
{{ include "zonelet.tomlPair" (list $key $value) }}
{{ end -}}
{{- end -}}
{{- range $name, $table := . -}}
{{- if and (kindIs "map" $table) $table }}
[{{ include "zonelet.tomlKey" $name }}]
{{ range $key, $value := $table -}}
{{ include "zonelet.tomlPair" (list $key $value) }}
{{ end -}}
{{- end -}}
{{- end -}}
{{- end }}

{{- define "zonelet.tomlKey" -}}
{{ ternary . (toJson .) (regexMatch "^[a-z-]+$" .) }}
{{- end }}

{{- define "zonelet.tomlPair" -}}
{{- if kindIs "invalid" (last .) -}}
{{- fail (printf "config: %q has no value; give it one or leave it out" (first .)) -}}
{{- end -}}
{{ include "zonelet.tomlKey" (first .) }} = {{ include "zonelet.tomlValue" (last .) }}
{{- end }}

{{- define "zonelet.tomlValue" -}}
{{- $parts := list -}}
{{- if kindIs "map" . -}}
{{- range $key, $value := . }}{{ $parts = append $parts (include "zonelet.tomlPair" (list $key $value)) }}{{ end -}}
{{ printf "{%s}" (join ", " $parts) }}
{{- else if kindIs "slice" . -}}
{{- range . }}{{ $parts = append $parts (include "zonelet.tomlValue" .) }}{{ end -}}
[{{ join ", " $parts }}]
{{- else -}}
{{ toJson . }}
{{- end -}}
{{- end }}
