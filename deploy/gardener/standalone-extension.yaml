# Registers the DNSRecord type "powerdns" and deploys nothing, for a cluster in which zonelet was
# installed with standalone-values.yaml. It still names the chart: the operator registers no type
# for an Extension without one.
apiVersion: operator.gardener.cloud/v1alpha1
kind: Extension
metadata:
  name: powerdns
spec:
  resources:
    - kind: DNSRecord
      type: powerdns
  deployment:
    extension:
      helm:
        ociRepository:
          ref: registry.example.com/charts/zonelet:0.3.0
      values:
        registrationOnly: true
      runtimeClusterValues:
        registrationOnly: true
