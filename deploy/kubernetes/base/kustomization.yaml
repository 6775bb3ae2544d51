apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: hookrail

labels:
  - pairs:
      app.kubernetes.io/name: hookrail
    includeSelectors: true

resources:
  - namespace.yaml
  - migrate.yaml
  - gateway.yaml
  - worker.yaml
  - ingress.yaml
  - network.yaml

# The name stays, so running pods get a change of settings, and take it up.
configMapGenerator:
  - name: hookrail
    files: [hookrail.toml]
    options: { disableNameSuffixHash: true }

patches:
  - path: pod.yaml
    target: { kind: Deployment|Job }

images:
  - name: hookrail
    newTag: 0.1.0
