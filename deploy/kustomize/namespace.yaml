apiVersion: v1
kind: Namespace
metadata:
  name: zonelet
  labels:
    pod-security.kubernetes.io/enforce: restricted
