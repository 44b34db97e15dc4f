# kubectl ops plan, with any flags. It only reads. Bind it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-ops-plan
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  # Whether each pod's owner exists, and how many pods it wants.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get, list]
  # The room check.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  # --zero-downtime: whether one of these selects on pod-template-hash.
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  # The rest is optional: without it a plan gives one warning, and says less.
  # Webhooks that would lose their last backend, or that are called for an eviction.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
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
