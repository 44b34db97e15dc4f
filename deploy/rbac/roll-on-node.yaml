# What kubectl ops roll --on-node needs beside roll.yaml. Bind it with a RoleBinding in the Lease's
# namespace. Whoever may create a privileged pod is root on every node, and so controls the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-ops-roll-on-node
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # A Job owns each pod, so that the cluster removes the pod if the roll is killed.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, patch, delete]
