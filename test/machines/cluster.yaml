# What kubeadm init adds for nodes: their rights, the approval of their certificates, and kube-proxy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bootstrap}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-bootstrapper"}
subjects: [{kind: Group, name: "system:bootstrappers:kubeadm:default-node-token"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: approve}
roleRef:
  {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:nodeclient"}
subjects: [{kind: Group, name: "system:bootstrappers:kubeadm:default-node-token"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: node-proxier}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-proxier"}
subjects: [{kind: Group, name: "system:nodes"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-proxy, namespace: kube-system}
spec:
  selector: {matchLabels: {app: kube-proxy}}
  template:
    metadata: {labels: {app: kube-proxy}}
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      volumes: [{name: node, hostPath: {path: /}}]
      containers:
        - name: kube-proxy
          image: example.invalid/busybox:1
          command: [chroot, /node, /usr/bin/kube-proxy, --kubeconfig=/etc/kubernetes/kubelet.conf,
            --masquerade-all, --conntrack-max-per-core=0]
          securityContext: {privileged: true}
          volumeMounts: [{name: node, mountPath: /node}]
          readinessProbe: {httpGet: {path: /healthz, port: 10256}, periodSeconds: 3, timeoutSeconds: 10, failureThreshold: 10}
