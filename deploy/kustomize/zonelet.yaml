# Written by scripts/package manifests. Change the chart, not this file.
---
# Source: zonelet/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "zonelet"
  namespace: "zonelet"
  labels:
    app.kubernetes.io/name: zonelet
    app.kubernetes.io/instance: "zonelet"
---
# Source: zonelet/templates/configmaps.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "zonelet"
  namespace: "zonelet"
  labels:
    app.kubernetes.io/name: zonelet
    app.kubernetes.io/instance: "zonelet"
data:
  zonelet.toml: |
    drain = "10s"
    forward = []
    http = "[::]:8053"
    listen = ["[::]:1053"]
    ns-addresses = []
    synthesize = ["nip.io", "sslip.io"]
    zones = []
  
    [kubernetes]
    dnsrecord-classes = ["garden", "seed", "shoot"]
    enabled = true
    fallback-addresses = []
    ingress-classes = []
    load-balancer-addresses = []
    load-balancer-ip-mode = "vip"
    load-balancer-selector = ""
    mirror = true
    namespaces = []
    selector = ""
    sources = ["ingress", "service", "httproute", "grpcroute", "tlsroute", "tcproute", "udproute", "dnsrecord", "dnsendpoint", "ingressroute", "ingressroutetcp", "ingressrouteudp", "httpproxy", "virtualservice", "istio-gateway"]
    write = "on"

---
# Source: zonelet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: zonelet
    app.kubernetes.io/name: zonelet
  name: zonelet:zonelet:zonelet
rules:
  - {apiGroups: [""], resources: [services, namespaces, nodes, pods], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [extensions.gardener.cloud], resources: [dnsrecords], verbs: [list, watch]}
  - {apiGroups: [externaldns.k8s.io], resources: [dnsendpoints], verbs: [list, watch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes], verbs: [list, watch]}
  - {apiGroups: [networking.istio.io], resources: [virtualservices, gateways], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  - {apiGroups: [projectcontour.io], resources: [httpproxies], verbs: [list, watch]}
  - {apiGroups: [traefik.io], resources: [ingressroutes, ingressroutetcps, ingressrouteudps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [get, create]}
  - {apiGroups: [extensions.gardener.cloud], resources: [dnsrecords], verbs: [patch, create, delete]}
  - {apiGroups: [extensions.gardener.cloud], resources: [dnsrecords/status], verbs: [patch]}
  - {apiGroups: [externaldns.k8s.io], resources: [dnsendpoints/status], verbs: [patch]}
---
# Source: zonelet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: zonelet
    app.kubernetes.io/name: zonelet
  name: zonelet:zonelet:zonelet
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "zonelet:zonelet:zonelet"
subjects:
  - kind: ServiceAccount
    name: "zonelet"
    namespace: "zonelet"

---
# Source: zonelet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: zonelet
    app.kubernetes.io/name: zonelet
  name: zonelet
  namespace: zonelet
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
# Source: zonelet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: zonelet
    app.kubernetes.io/name: zonelet
  name: zonelet
  namespace: zonelet
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "zonelet"
subjects:
  - kind: ServiceAccount
    name: "zonelet"
    namespace: "zonelet"
---
# Source: zonelet/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: "zonelet"
  namespace: "zonelet"
  labels:
    app.kubernetes.io/name: zonelet
    app.kubernetes.io/instance: "zonelet"
  annotations: {}
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: zonelet
    app.kubernetes.io/instance: "zonelet"
  ports:
    - name: dns
      protocol: UDP
      port: 53
      targetPort: dns
    - name: dns-tcp
      protocol: TCP
      port: 53
      targetPort: dns-tcp

---
# Source: zonelet/templates/workload.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "zonelet"
  namespace: "zonelet"
  labels:
    app.kubernetes.io/name: zonelet
    app.kubernetes.io/instance: "zonelet"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: zonelet
      app.kubernetes.io/instance: "zonelet"
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: zonelet
        app.kubernetes.io/name: zonelet
      annotations:
        checksum/config: 5d8095766c529e8a338d3b3e2c2a1e19e9414defd768aa7eff2c6b6247b2b071
    spec:
      serviceAccountName: "zonelet"
      enableServiceLinks: true
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: zonelet
          image: "zonelet:0.3.0"
          imagePullPolicy: IfNotPresent
          args: [serve]
          env:
            - name: ZONELET_CONFIG
              value: /etc/zonelet/config/zonelet.toml
            - name: ZONELET_SERVICE
              value: "zonelet"
          ports:
            - name: dns
              protocol: UDP
              containerPort: 1053
            - name: dns-tcp
              protocol: TCP
              containerPort: 1053
            - name: http
              protocol: TCP
              containerPort: 8053
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/zonelet/config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: "zonelet"}
