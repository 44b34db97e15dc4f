# Four nodes in two zones. kwok marks them ready.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: worker-1
    labels: {pool: workers, kubernetes.io/hostname: worker-1, topology.kubernetes.io/zone: zone-a}
  status: &size
    allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
    capacity: {cpu: "8", memory: 32Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: worker-2
    labels: {pool: workers, kubernetes.io/hostname: worker-2, topology.kubernetes.io/zone: zone-b}
  status: *size
- apiVersion: v1
  kind: Node
  metadata:
    name: worker-3
    labels: {pool: workers, kubernetes.io/hostname: worker-3, topology.kubernetes.io/zone: zone-a}
  status: *size
- apiVersion: v1
  kind: Node
  metadata:
    name: worker-4
    labels: {pool: workers, kubernetes.io/hostname: worker-4, topology.kubernetes.io/zone: zone-b}
  status: *size
