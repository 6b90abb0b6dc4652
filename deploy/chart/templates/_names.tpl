{{/* Leaves room for the longest suffix, "-metrics". */}}
{{- define "zonelet.name" -}}
{{ .Values.fullnameOverride | default .Release.Name | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "zonelet.selector" -}}
app.kubernetes.io/name: zonelet
app.kubernetes.io/instance: {{ include "zonelet.name" . | quote }}
{{- end }}

{{/* The name, namespace and labels of an object. Takes (list $ SUFFIX). */}}
{{- define "zonelet.metadata" -}}
{{- $root := first . -}}
name: {{ print (include "zonelet.name" $root) (last .) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "zonelet.selector" $root | nindent 2 }}
{{- end }}
