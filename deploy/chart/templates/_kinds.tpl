{{/* The rows of src/sources/kubernetes/kind.rs. A test prints them anew. */}}
{{- define "zonelet.kinds" }}
- {plural: ingresses, group: "networking.k8s.io", namespaced: true, custom: false, sources: [ingress]}
- {plural: services, group: "", namespaced: true, custom: false, sources: [service, virtualservice, istio-gateway]}
- {plural: endpointslices, group: "discovery.k8s.io", namespaced: true, custom: false, sources: [service]}
- {plural: namespaces, group: "", namespaced: false, custom: false, sources: [httproute, grpcroute, tlsroute, tcproute, udproute]}
- {plural: nodes, group: "", namespaced: false, custom: false, sources: [service]}
- {plural: pods, group: "", namespaced: true, custom: false, sources: [service]}
- {plural: gateways, group: "gateway.networking.k8s.io", namespaced: true, custom: true, sources: [httproute, grpcroute, tlsroute, tcproute, udproute]}
- {plural: listenersets, group: "gateway.networking.k8s.io", namespaced: true, custom: true, sources: [httproute, grpcroute, tlsroute, tcproute, udproute]}
- {plural: httproutes, group: "gateway.networking.k8s.io", namespaced: true, custom: true, sources: [httproute]}
- {plural: grpcroutes, group: "gateway.networking.k8s.io", namespaced: true, custom: true, sources: [grpcroute]}
- {plural: tlsroutes, group: "gateway.networking.k8s.io", namespaced: true, custom: true, sources: [tlsroute]}
- {plural: tcproutes, group: "gateway.networking.k8s.io", namespaced: true, custom: true, sources: [tcproute]}
- {plural: udproutes, group: "gateway.networking.k8s.io", namespaced: true, custom: true, sources: [udproute]}
- {plural: dnsrecords, group: "extensions.gardener.cloud", namespaced: true, custom: true, sources: [dnsrecord]}
- {plural: dnsendpoints, group: "externaldns.k8s.io", namespaced: true, custom: true, sources: [dnsendpoint]}
- {plural: ingressroutes, group: "traefik.io", namespaced: true, custom: true, sources: [ingressroute]}
- {plural: ingressroutetcps, group: "traefik.io", namespaced: true, custom: true, sources: [ingressroutetcp]}
- {plural: ingressrouteudps, group: "traefik.io", namespaced: true, custom: true, sources: [ingressrouteudp]}
- {plural: httpproxies, group: "projectcontour.io", namespaced: true, custom: true, sources: [httpproxy]}
- {plural: virtualservices, group: "networking.istio.io", namespaced: true, custom: true, sources: [virtualservice]}
- {plural: gateways, group: "networking.istio.io", namespaced: true, custom: true, sources: [virtualservice, istio-gateway]}
{{- end }}
