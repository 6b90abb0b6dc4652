# A pod that resolves nip.io, lab.test and the cluster's own names through a zonelet beside it.
# Nothing else in the cluster changes. See docs/sidecar.md.
apiVersion: v1
kind: Namespace
metadata:
  name: sidecar-example
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: app
  namespace: sidecar-example
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zonelet:sidecar-example:app
rules:
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [services, namespaces], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: zonelet:sidecar-example:app
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: zonelet:sidecar-example:app
subjects:
  - kind: ServiceAccount
    name: app
    namespace: sidecar-example
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: zonelet
  namespace: sidecar-example
data:
  zonelet.toml: |
    [[zone]]
    name = "lab.test"
    # Names that no Ingress has are left to the cluster's DNS.
    fall-through = true
---
apiVersion: v1
kind: Pod
metadata:
  name: app
  namespace: sidecar-example
spec:
  serviceAccountName: app
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
    sysctls:
      # Port 53 without root, in this pod only.
      - {name: net.ipv4.ip_unprivileged_port_start, value: "53"}
  volumes:
    - {name: config, configMap: {name: zonelet}}
    - {name: resolver, emptyDir: {}}
  initContainers:
    # The app gets the kubelet's resolv.conf with zonelet as its server. zonelet keeps the original.
    - name: resolver
      image: busybox:1.37
      command: [sh, -c, "sed 's/^nameserver .*/nameserver 127.0.0.1/' /etc/resolv.conf >/resolver/resolv.conf"]
      volumeMounts:
        - {name: resolver, mountPath: /resolver}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
    - name: zonelet
      image: zonelet:0.3.0
      # This makes it a sidecar: ready before the app starts, and stopped after it.
      restartPolicy: Always
      args:
        - serve
        - --listen=127.0.0.1:53
        # The kubelet probes the pod's address, not loopback.
        - --http=0.0.0.0:8053
        - --forward=system
        - --kubernetes
        - --write=off
        - --source=ingress
        - --cluster-domain=cluster.local
        - --config=/etc/zonelet/zonelet.toml
      volumeMounts:
        - {name: config, mountPath: /etc/zonelet, readOnly: true}
      startupProbe:
        httpGet: {path: /readyz, port: 8053}
        periodSeconds: 1
        failureThreshold: 120
      livenessProbe:
        httpGet: {path: /healthz, port: 8053}
        timeoutSeconds: 5
      resources:
        requests: {cpu: 10m, memory: 32Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
  containers:
    - name: app
      image: busybox:1.37
      command: [sh, -c, "trap exit TERM; sleep 86400 & wait"]
      volumeMounts:
        - {name: resolver, mountPath: /etc/resolv.conf, subPath: resolv.conf}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
