# Set the image, the host name in ingress.yaml, and your sources in hookrail.toml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: hookrail

resources: [../base]

# With the Prometheus Operator:
# components: [../prometheus-operator]

images:
  - name: hookrail
    newName: registry.example.com/hookrail

configMapGenerator:
  - name: hookrail
    behavior: replace
    files: [hookrail.toml]
    options: { disableNameSuffixHash: true }

patches:
  - path: ingress.yaml
    target: { kind: Ingress }
  - path: scale.yaml
    target: { kind: HorizontalPodAutoscaler }
  - path: gateway.yaml
  - path: worker.yaml
