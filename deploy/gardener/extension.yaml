# Has Gardener install zonelet as the provider of the DNSRecord type "powerdns". Apply it to the
# runtime cluster, with your own registry in place of registry.example.com.
apiVersion: operator.gardener.cloud/v1alpha1
kind: Extension
metadata:
  name: powerdns
  annotations:
    security.gardener.cloud/pod-security-enforce: restricted
spec:
  resources:
    - kind: DNSRecord
      type: powerdns
  deployment:
    extension:
      policy: Always
      helm:
        ociRepository:
          ref: registry.example.com/charts/zonelet:0.3.0
      # For each seed.
      values:
        image:
          repository: registry.example.com/zonelet
      # For the runtime cluster, which does not get the values above.
      runtimeClusterValues:
        image:
          repository: registry.example.com/zonelet
