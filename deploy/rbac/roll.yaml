# What kubectl ops roll needs beside drain-zero-downtime.yaml: the Lease that keeps a second
# roll out, and those of the kubelets. Bind each Role with a RoleBinding in its namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-ops-roll
  namespace: kube-system
rules:
  # RBAC cannot limit create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubectl-ops-roll]
    verbs: [get, update]
---
# Optional: without it, a node whose kubelet has stopped counts as in service until it is NotReady.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-ops-roll
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
