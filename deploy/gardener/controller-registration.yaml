# For a landscape without gardener-operator: apply it to the garden cluster, with your own registry
# in place of registry.example.com. It installs zonelet on seeds only.
apiVersion: core.gardener.cloud/v1
kind: ControllerDeployment
metadata:
  name: powerdns
helm:
  ociRepository:
    ref: registry.example.com/charts/zonelet:0.3.0
  values:
    image:
      repository: registry.example.com/zonelet
---
apiVersion: core.gardener.cloud/v1beta1
kind: ControllerRegistration
metadata:
  name: powerdns
  annotations:
    security.gardener.cloud/pod-security-enforce: restricted
spec:
  resources:
    - kind: DNSRecord
      type: powerdns
  deployment:
    policy: Always
    deploymentRefs:
      - name: powerdns
