{{- $clusterDns := include "zonelet.clusterDns" . }}
{{- if and (or .Values.nodeResolver $clusterDns) (not .Values.registrationOnly) }}
{{- $v := .Values }}
{{- $name := include "zonelet.name" . }}
{{- $labels := dict "app.kubernetes.io/name" "zonelet-node" "app.kubernetes.io/instance" $name }}
{{- /* Only what these values name, and test, which cannot be real. The API can add any zone. */}}
{{- $zones := concat (list "test") $v.synthesize $v.zones }}
{{- $fallThrough := list }}
{{- range $file, $_ := $v.zoneFiles }}
{{- if hasSuffix ".zone" $file }}{{ $zones = append $zones (trimSuffix ".zone" $file) }}{{ end }}
{{- end }}
{{- range ($v.config.dynamic | default dict).secondary }}
{{- $zones = append $zones (toString . | splitList "=" | first | trim) }}
{{- end }}
{{- range $v.config.zone }}
{{- $zones = append $zones .name }}
{{- if get . "fall-through" }}{{ $fallThrough = append $fallThrough .name }}{{ end }}
{{- end }}
{{- range $v.forward }}
{{- if contains "=" . }}{{ $fallThrough = append $fallThrough (splitList "=" . | first) }}{{ end }}
{{- end }}
{{- $hostOf := printf "$(%s%%s_SERVICE_HOST)" ($name | upper | replace "-" "_") }}
{{- $args := list "route" "node" (printf $hostOf "") "--resolv-conf=/node/resolv.conf" }}
{{- range $flag, $list := dict "--zone" $zones "--fall-through" $fallThrough }}
{{- range uniq $list }}
{{- if regexMatch "^([-_a-zA-Z0-9]{1,63}\\.)*[-_a-zA-Z0-9]{1,63}\\.?$" (toString .) }}{{ $args = append $args (print $flag "=" .) }}{{ end }}
{{- end }}
{{- end }}
{{- $containers := dict }}
{{- if $v.nodeResolver }}{{ $_ := set $containers "route" $args }}{{ end }}
{{- if $clusterDns }}
{{- $domain := print "--cluster-domain=" (include "zonelet.clusterDomain" .) }}
{{- $_ := set $containers "pods" (list "route" "pods" $clusterDns (printf $hostOf "_LOCAL") (printf $hostOf "_ANY") $domain) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "zonelet.metadata" (list . "-node") | nindent 2 }}
spec:
  selector:
    matchLabels: {{ toJson $labels }}
  {{- /* The old pod stops once the new one has had time to set its rules up. */}}
  minReadySeconds: 1
  updateStrategy:
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      {{- /* For the variable that holds the Service's address. */}}
      enableServiceLinks: true
      tolerations: [{operator: Exists}]
      nodeSelector: {kubernetes.io/os: linux}
      {{- with include "zonelet.podValues" (list . "imagePullSecrets") }}{{ trim . | nindent 6 }}{{ end }}
      securityContext:
        {{- include "zonelet.podSecurity" true | nindent 8 }}
      containers:
        {{- range $container, $args := $containers }}
        - name: {{ $container }}
          {{- include "zonelet.image" $ | nindent 10 }}
          args: {{ toJson $args }}
          securityContext:
            {{- include "zonelet.containerSecurity" $ | nindent 12 }}
              add: [NET_ADMIN]
        {{- end }}
      {{- if $v.nodeResolver }}
          {{- /* For route, which comes last: to take out the lines that a killed pod of release 0.2.0 has left. */}}
          volumeMounts:
            - {name: resolv-conf, mountPath: /node/resolv.conf}
      volumes:
        - name: resolv-conf
          hostPath: {path: /etc/resolv.conf, type: File}
      {{- end }}
{{- end }}
