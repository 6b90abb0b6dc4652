{{/* The address of the cluster's DNS, if zonelet stands in front of it. */}}
{{- define "zonelet.clusterDns" -}}
{{- $front := .Values.clusterDns | default dict -}}
{{- if $front.enabled -}}
{{- $address := $front.address | default (dig "spec" "clusterIP" "" (lookup "v1" "Service" "kube-system" "kube-dns")) -}}
{{- required "clusterDns: found no Service kube-system/kube-dns; set clusterDns.address to what pods ask" $address -}}
{{- end -}}
{{- end }}

{{- define "zonelet.clusterDomain" -}}
{{ .Values.clusterDns.domain | default "cluster.local" }}
{{- end }}

{{- /* Only the nodes' redirect may use these: their replies seem to come from the cluster's DNS. */}}
{{- $address := include "zonelet.clusterDns" . }}
{{- if and $address (not .Values.registrationOnly) }}
{{- range $suffix, $policy := dict "-local" "Local" "-any" "Cluster" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "zonelet.metadata" (list $ $suffix) | nindent 2 }}
spec:
  internalTrafficPolicy: {{ $policy }}
  ipFamilies: [{{ contains ":" $address | ternary "IPv6" "IPv4" }}]
  selector:
    {{- include "zonelet.selector" $ | nindent 4 }}
    {{- /* A pod from before clusterDns would send the cluster's names back to itself. */}}
    zonelet/cluster-dns: "true"
  ports:
    {{- range $portName, $protocol := dict "dns" "UDP" "dns-tcp" "TCP" }}
    - {name: {{ lower $protocol }}, protocol: {{ $protocol }}, port: 53, targetPort: {{ ternary (int $.Values.ports.dns) $portName $.Values.hostNetwork }}}
    {{- end }}
{{- end }}
{{- end }}
