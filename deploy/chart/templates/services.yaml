{{- define "zonelet.dnsService" }}
{{- $v := .Values -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "zonelet.metadata" (list . "") | nindent 2 }}
  {{- include "zonelet.serviceAnnotations" (list . $v.service.annotations $v.ports.dns (list "UDP" "TCP")) | nindent 2 }}
spec:
  type: {{ $v.service.type }}
  {{- with $v.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  {{- if ne $v.service.type "ClusterIP" }}
  {{- /* Cluster hides each asker behind a node's private address, for which zonelet forwards. */}}
  externalTrafficPolicy: {{ $v.service.externalTrafficPolicy | default (include "zonelet.forward" . | fromJsonArray | empty | ternary "Cluster" "Local") }}
  {{- end }}
  selector:
    {{- include "zonelet.selector" . | nindent 4 }}
  ports:
    {{- range $portName, $protocol := dict "dns" "UDP" "dns-tcp" "TCP" }}
    - name: {{ $portName }}
      protocol: {{ $protocol }}
      port: {{ int $v.service.port }}
      targetPort: {{ ternary (int $v.ports.dns) $portName $v.hostNetwork }}
      {{- with $v.service.nodePort }}
      nodePort: {{ int . }}
      {{- end }}
    {{- end }}
{{- end }}

{{- if not .Values.registrationOnly }}
{{- $v := .Values }}
{{ include "zonelet.dnsService" . }}
{{- include "zonelet.remadeService" . }}
{{- if $v.api.secretName }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "zonelet.metadata" (list . "-api") | nindent 2 }}
  {{- include "zonelet.serviceAnnotations" (list . $v.api.service.annotations $v.ports.http (list "TCP")) | nindent 2 }}
spec:
  type: {{ $v.api.service.type }}
  selector:
    {{- include "zonelet.selector" . | nindent 4 }}
  ports:
    - {name: api, protocol: TCP, port: {{ int $v.api.service.port }}, targetPort: {{ include "zonelet.httpPort" . }}}
{{- end }}
{{- end }}
