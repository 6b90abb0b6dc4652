# Three hosts that lead to the address in the status, which in a cluster the ingress controller
# writes. Change it while zonelet runs, and the answers follow.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gitpod
  namespace: default
spec:
  defaultBackend:
    service:
      name: proxy
      port: {number: 80}
  rules:
    - host: gitpod.domain.com
    - host: "*.gitpod.domain.com"
    - host: "*.ws.gitpod.domain.com"
status:
  loadBalancer:
    ingress:
      - ip: 192.0.2.10
