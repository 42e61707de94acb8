# kubectl apply -k deploy, once the Secret `pleat` exists. docs/deployment.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes/context.yaml, kubernetes/distill.yaml]
configMapGenerator:
  - { name: pleat, files: [pleat.toml] }
images:
  - { name: pleat, newName: registry.example.com/pleat, newTag: 0.1.0 }
