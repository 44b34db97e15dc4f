# kubectl ops tokens list -A, with any filter and --access. Bind it with a ClusterRoleBinding.
# It can read every Secret in the cluster, so guard its holder as you would an administrator.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-ops-tokens-audit
rules:
  - apiGroups: [""]
    resources: [secrets, serviceaccounts]
    verbs: [list]
  # Access.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list]
  # Since when the server has recorded the use of legacy tokens. It is in kube-system.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-apiserver-legacy-service-account-token-tracking]
    verbs: [get]
  # Whether the cluster still has the key that signed a token.
  - nonResourceURLs: [/openid/v1/jwks]
    verbs: [get]
