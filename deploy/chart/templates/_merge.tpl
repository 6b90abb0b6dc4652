{{/*
Helm 3 merges a list of ports by number alone, so it changes or drops one of a UDP and a TCP port that
share theirs. Helm 4 does the same in a release that Helm 3 made. So a list that changes is replaced.
*/}}

{{/* Not empty if Helm would merge other ports in. Takes (list $ LIVE-OBJECT LIVE-PORTS WANTED-PORTS). */}}
{{- define "zonelet.mergesPorts" -}}
{{- $merges := hasPrefix "v3" (first .).Capabilities.HelmVersion.Version -}}
{{- range (index . 1).metadata.managedFields -}}
{{- $merges = or $merges (and (eq .manager "helm") (eq .operation "Update")) -}}
{{- end -}}
{{- if and $merges (ne (toJson (index . 2)) (toJson (last .))) }}true{{ end -}}
{{- end }}

{{/* A hook that makes the Service anew, with its new ports and its old addresses. */}}
{{- define "zonelet.remadeService" }}
{{- $new := include "zonelet.dnsService" . | fromYaml }}
{{- with $old := and .Release.IsUpgrade (lookup "v1" "Service" .Release.Namespace $new.metadata.name) }}
{{- range $port := $new.spec.ports }}
{{- range $old.spec.ports }}
{{- if and .nodePort (eq .name $port.name) (ne $new.spec.type "ClusterIP") }}{{ $_ := merge $port (pick . "nodePort") }}{{ end }}
{{- end }}
{{- end }}
{{- if include "zonelet.mergesPorts" (list $ $old $old.spec.ports $new.spec.ports) }}
{{- $_ := merge $new.spec (pick $old.spec "clusterIP" "ipFamilies" "ipFamilyPolicy" "clusterIPs") }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-weight" "2" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- $_ := merge $new.metadata (dict "annotations" $hook) (pick $old.metadata "labels" "annotations") }}
---
{{ toYaml $new }}
{{- end }}
{{- end }}
{{- end }}

{{/* The server's container takes the other of two names when its ports change. Takes (list $ PORTS). */}}
{{- define "zonelet.containerName" -}}
{{- $root := first . -}}
{{- $name := "zonelet" -}}
{{- with lookup "apps/v1" $root.Values.kind $root.Release.Namespace (include "zonelet.name" $root) -}}
{{- $old := first .spec.template.spec.containers -}}
{{- $isPlain := eq $old.name "zonelet" -}}
{{- $changes := and $old.ports (last $) (include "zonelet.mergesPorts" (list $root . $old.ports (last $))) -}}
{{- if eq $isPlain (not (empty $changes)) }}{{ $name = "zonelet-server" }}{{ end -}}
{{- end -}}
{{ $name }}
{{- end }}

{{/* The container's ports. On the node's network it declares none. */}}
{{- define "zonelet.containerPorts" -}}
{{- $v := .Values -}}
{{- if not $v.hostNetwork -}}
{{- range $portName, $protocol := dict "dns" "UDP" "dns-tcp" "TCP" }}
- name: {{ $portName }}
  protocol: {{ $protocol }}
  containerPort: {{ int $v.ports.dns }}
  {{- with $v.hostPort }}
  hostPort: {{ int . }}
  {{- end }}
{{- end }}
- name: http
  protocol: TCP
  containerPort: {{ int $v.ports.http }}
{{- end -}}
{{- end }}
