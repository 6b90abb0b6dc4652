{{/* The rights in each namespace that is read, as docs/kubernetes.md lists them. */}}
{{- define "zonelet.sourceRules" -}}
{{- $k := .Values.kubernetes -}}
{{- /* What other values need, beside the sources. */ -}}
{{- $needed := dict "services" (or $k.loadBalancerAddresses (include "zonelet.standIns" . | regexMatch "service/|ingress-controller")) -}}
{{- if include "zonelet.clusterDns" . }}{{ $needed = dict "services" true "endpointslices" true "namespaces" true }}{{ end -}}
{{- $groups := dict -}}
{{- range $kind := include "zonelet.kinds" . | fromYamlArray -}}
{{- $isRead := get $needed $kind.plural -}}
{{- range $kind.sources }}{{ $isRead = or $isRead (has . $k.sources) }}{{ end -}}
{{- if and $isRead (or $kind.namespaced (not $k.namespaces)) -}}
{{- $_ := set $groups $kind.group (append (get $groups $kind.group | default list) $kind.plural) -}}
{{- if and $kind.custom (not $k.namespaces) }}{{ $_ := set $groups "apiextensions.k8s.io" (list "customresourcedefinitions") }}{{ end -}}
{{- end -}}
{{- end -}}
{{- range $group, $plurals := $groups }}
- {apiGroups: [{{ $group | default `""` }}], resources: [{{ join ", " $plurals }}], verbs: [list, watch]}
{{- end }}
{{- if $k.write }}
{{- /* Of two installs, the one with the class shoot writes all that is not a DNSRecord's status. */}}
{{- $isPrimary := contains "shoot" (include "zonelet.classes" .) }}
- {apiGroups: [""], resources: [events], verbs: [get, create]}
{{- if has "dnsrecord" $k.sources }}
{{- $mirrors := and $isPrimary $k.mirror (has "ingress" $k.sources) }}
- {apiGroups: [extensions.gardener.cloud], resources: [dnsrecords], verbs: [patch{{ if $mirrors }}, create, delete{{ end }}]}
- {apiGroups: [extensions.gardener.cloud], resources: [dnsrecords/status], verbs: [patch]}
{{- end }}
{{- if and $isPrimary (has "dnsendpoint" $k.sources) }}
- {apiGroups: [externaldns.k8s.io], resources: [dnsendpoints/status], verbs: [patch]}
{{- end }}
{{- if and $isPrimary $k.loadBalancerAddresses }}
- {apiGroups: [""], resources: [services/status], verbs: [patch]}
{{- end }}
{{- end }}
{{- end }}

{{/* The fallback and localhost addresses, with commas. */}}
{{- define "zonelet.standIns" -}}
{{ concat .Values.kubernetes.fallbackAddresses (.Values.kubernetes.localhostAddresses | default list) | join "," }}
{{- end }}

{{/* The right that such an address needs if it may be the nodes', which no Role can grant. */}}
{{- define "zonelet.nodeRules" -}}
{{- if include "zonelet.standIns" . | regexMatch "(^|,)(node|ingress-controller)(,|$)" }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- end }}
{{- end }}

{{/* The rights in zonelet's own namespace. */}}
{{- define "zonelet.ownRules" -}}
{{- if .Values.kubernetes.write }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
{{- end }}
{{- $dynamic := .Values.config.dynamic | default dict }}
{{- if or .Values.api.secretName .Values.tsig.secretName $dynamic.secondary (get $dynamic "allow-update") }}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
{{- else if .Values.sign }}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
{{- end }}
{{- if or .Values.sign .Values.api.tsigKeys }}
- {apiGroups: [""], resources: [secrets], resourceNames: [zonelet-tsig-keys], verbs: [get, list, watch, update]}
{{- /* RBAC cannot limit a plain create to one name. */}}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
{{- end }}
{{- end }}

{{/* The rights in kube-system. */}}
{{- define "zonelet.corednsRules" -}}
{{- $configMap := .Values.coredns | default "" }}
{{- if eq $configMap "coredns-custom" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [coredns], verbs: [get]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [coredns-custom], verbs: [get, patch, create, delete]}
{{- else if $configMap }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $configMap }}], verbs: [get, patch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [coredns-custom], verbs: [get]}
{{- end }}
{{- end }}

{{/* A role and its binding. Takes (list $ NAME NAMESPACE RULES); no namespace means the cluster. */}}
{{- define "zonelet.grant" -}}
{{- $root := first . -}}
{{- $name := index . 1 -}}
{{- $namespace := index . 2 -}}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) -}}
{{- $metadata := omit (include "zonelet.metadata" (list $root "") | fromYaml) "namespace" | merge (dict "name" $name) -}}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end -}}
{{- with trim (last .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- nindent 2 . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "zonelet.ownName" $root | quote }}
    namespace: {{ quote $root.Release.Namespace }}
{{- end }}
{{- end }}
