# kubectl ops tokens exec, and create with --role or --clusterrole. Bind it with a RoleBinding in
# the namespace, and in each that a role names. A caller can grant only roles whose rights it has,
# or those of tokens-grant.yaml.
# Like tokens-create.yaml, it lets its holder act as any service account in that namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-ops-tokens-exec
rules:
  # get finds an object after a lost reply; patch records the token's expiry.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, get, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [create, get, delete]
  # The cluster's CA, for --kubeconfig-server.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-root-ca.crt]
    verbs: [get]
