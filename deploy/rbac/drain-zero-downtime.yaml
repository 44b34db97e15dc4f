# kubectl ops drain and uncordon, with --zero-downtime and every --wait-for flag.
# watch also lets a roll read each kind only once. Bind it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-ops-drain-zero-downtime
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # get and patch are for --zero-downtime.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch]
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
  # Whether each pod's owner exists, and how many pods it wants.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get, list, watch]
  # The room check, and what the waits and a surge depend on.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # --wait-for-volumes.
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch]
  # --zero-downtime: whether one of these selects on pod-template-hash.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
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
