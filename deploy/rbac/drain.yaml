# kubectl ops drain and uncordon, without --zero-downtime, --wait-for-ready and --wait-for-volumes.
# Bind it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-ops-drain
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # create is for --reason, and the others for --expect-scale-up.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list, watch]
  # Whether each pod's owner exists, and how many pods it wants. watch is for --expect-scale-up.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get, list]
  # The room check of --dry-run and --fail-on.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  # The rest is optional: without it a plan gives one warning, and says less.
  # Webhooks that would lose their last backend, or that are called for an eviction.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  # Whether --zero-downtime would work, before a finding advises it.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  # How many pods a custom owner wants.
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  # Whether a virtual machine can migrate.
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [get]
  # Whether the cluster autoscaler is running. Without it there is no warning.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
