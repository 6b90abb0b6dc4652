{{/* Which of Gardener's two installs this is: "runtime", "seed", or nothing outside Gardener. */}}
{{- define "zonelet.gardenerInstall" -}}
{{- with .Values.gardener -}}
{{- $runtime := .runtimeCluster | default dict -}}
{{- if and $runtime (ne (toString $runtime.enabled) "false") -}}
runtime
{{- else if or .version .garden .seed -}}
seed
{{- end -}}
{{- end -}}
{{- end }}

{{/* The DNSRecord classes whose status this install writes, with commas. */}}
{{- define "zonelet.classes" -}}
{{- $shares := dict "runtime" "garden" "seed" "seed,shoot" "" "garden,seed,shoot" -}}
{{ join "," .Values.kubernetes.dnsrecordClasses | default (get $shares (include "zonelet.gardenerInstall" .)) }}
{{- end }}

{{- define "zonelet.priorityClass" -}}
{{- $install := include "zonelet.gardenerInstall" . -}}
{{- if .Values.priorityClassName -}}
{{ .Values.priorityClassName }}
{{- else if eq $install "runtime" -}}
{{ .Values.gardener.runtimeCluster.priorityClassName | default "" }}
{{- else if eq $install "seed" -}}
gardener-system-900
{{- end -}}
{{- end }}

{{/*
A Service's annotations, and under Gardener the one that opens its deny-all policy, which takes the
pod's port as a number. Takes (list $ ANNOTATIONS PORT PROTOCOLS).
*/}}
{{- define "zonelet.serviceAnnotations" -}}
{{- $annotations := deepCopy (index . 1) -}}
{{- if include "zonelet.gardenerInstall" (first .) -}}
{{- $ports := list -}}
{{- range $protocol := last . -}}
{{- $ports = append $ports (dict "port" (int (index $ 2)) "protocol" $protocol) -}}
{{- end -}}
{{- $_ := merge $annotations (dict "networking.resources.gardener.cloud/from-world-to-ports" (toJson $ports)) -}}
{{- end -}}
annotations: {{ toJson $annotations }}
{{- end }}
