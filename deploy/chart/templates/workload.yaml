{{- if not .Values.registrationOnly }}
{{- $v := .Values }}
{{- $name := include "zonelet.name" . }}
{{- $lowestPort := min (int $v.ports.dns) (int $v.ports.http) }}
{{- $isPrivileged := lt $lowestPort 1024 }}
{{- /* A pod cannot change the node's sysctls, and an added capability takes effect only for root. */}}
{{- $needsRoot := and $isPrivileged $v.hostNetwork }}
{{- $replicas := int $v.replicas }}
{{- if and $v.hostPort (eq $v.kind "Deployment") (gt $replicas 1) }}
{{- with (lookup "v1" "Node" "" "").items }}{{ $replicas = min $replicas (len .) }}{{ end }}
{{- end }}
{{- $labels := merge (include "zonelet.selector" . | fromYaml) ($v.podLabels | default dict) }}
{{- if include "zonelet.gardenerInstall" . }}
{{- $_ := set $labels "networking.gardener.cloud/to-dns" "allowed" }}
{{- $_ := set $labels "networking.gardener.cloud/to-runtime-apiserver" "allowed" }}
{{- end }}
{{- if include "zonelet.clusterDns" . }}{{ $_ := set $labels "zonelet/cluster-dns" "true" }}{{ end }}
{{- /* Most settings need a restart. Zone files and keys do not, so they are not in the sum. */}}
{{- $annotations := merge (dict "checksum/config" (include "zonelet.config" . | sha256sum)) ($v.podAnnotations | default dict) }}
apiVersion: apps/v1
kind: {{ $v.kind }}
metadata:
  {{- include "zonelet.metadata" (list . "") | nindent 2 }}
spec:
  {{- if eq $v.kind "Deployment" }}
  replicas: {{ $replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "zonelet.selector" . | nindent 6 }}
  {{ eq $v.kind "Deployment" | ternary "strategy" "updateStrategy" }}:
    type: RollingUpdate
    {{- /* The new pod is ready before the old one stops, unless it needs the old one's port. */}}
    rollingUpdate:
      maxSurge: {{ if $v.hostPort }}0{{ else }}1{{ end }}
      maxUnavailable: {{ if $v.hostPort }}1{{ else }}0{{ end }}
  template:
    metadata:
      labels:
        {{- toYaml $labels | nindent 8 }}
      annotations:
        {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ quote $name }}
      {{- /* For the variable that holds the Service's address. */}}
      enableServiceLinks: true
      {{- if $v.nodeResolver }}
      {{- /* "system" is then the node's servers. CoreDNS would send a zone that falls through back. */}}
      dnsPolicy: Default
      {{- end }}
      terminationGracePeriodSeconds: {{ add (int $v.drainSeconds) 10 }}
      {{- if $v.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with include "zonelet.priorityClass" . }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with include "zonelet.podValues" (list . "imagePullSecrets" "nodeSelector" "tolerations" "affinity") }}{{ trim . | nindent 6 }}{{ end }}
      {{- if eq $v.kind "Deployment" }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "zonelet.selector" . | nindent 14 }}
      {{- end }}
      securityContext:
        {{- include "zonelet.podSecurity" $needsRoot | nindent 8 }}
        {{- if and $isPrivileged (not $v.hostNetwork) }}
        sysctls:
          - name: net.ipv4.ip_unprivileged_port_start
            value: {{ quote $lowestPort }}
        {{- end }}
      containers:
        {{- $ports := include "zonelet.containerPorts" . }}
        - name: {{ include "zonelet.containerName" (list . (fromYamlArray $ports)) }}
          {{- include "zonelet.image" . | nindent 10 }}
          args: [serve]
          {{- /* As a variable, it also reaches `kubectl exec ... /zonelet doctor`. */}}
          env:
            - name: ZONELET_CONFIG
              value: /etc/zonelet/config/zonelet.toml
            - name: ZONELET_SERVICE
              value: {{ quote $name }}
            {{- /* With it, zonelet's advice names values instead of flags. */}}
            - name: ZONELET_HELM_RELEASE
              value: {{ quote .Release.Name }}
            {{- if eq $v.listenAddress "node" }}
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - name: ZONELET_LISTEN
              value: $(NODE_ADDRESS)
            {{- end }}
          {{- with $ports }}
          ports:
            {{- trim . | nindent 12 }}
          {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: {{ include "zonelet.httpPort" . }}}
            {{- if $v.hostNetwork }}
            {{- /*
            The old pod may answer the new one's probe, so a new one that fails gets time to do so.
            With minReadySeconds instead, the DaemonSet controller can lose its timer, and stall.
            */}}
            initialDelaySeconds: 5
            {{- end }}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: {{ include "zonelet.httpPort" . }}}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with $v.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            {{- include "zonelet.containerSecurity" . | nindent 12 }}
              {{- if $needsRoot }}
              add: [NET_BIND_SERVICE]
              {{- end }}
          {{- include "zonelet.volumeMounts" . | nindent 10 }}
      {{- include "zonelet.volumes" . | nindent 6 }}
{{- end }}
