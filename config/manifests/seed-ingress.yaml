# The record that Gardener asks for when it sets up a seed.
apiVersion: extensions.gardener.cloud/v1alpha1
kind: DNSRecord
metadata:
  name: seed-ingress
  namespace: garden
spec:
  type: powerdns
  name: "*.gardener.172.17.0.1.nip.io"
  recordType: A
  values: [172.17.0.1]
  secretRef:
    name: unused
