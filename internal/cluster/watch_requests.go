package cluster

// WatchRequests is what the drains in progress need to see besides their nodes and those nodes' pods.
// A watch that is no longer requested ends.
type WatchRequests struct {
	// Workloads are watched with all their pods.
	Workloads []Ref
	// Owners are read again now and then, where no watch shows them.
	Owners []Ref
	// OwnersOf lists new pods whose owners have not been read.
	OwnersOf []*Pod
	// EventsOf lists the Pending pods for which an autoscaler may add a node.
	EventsOf []*Pod
	// ServicesIn lists the namespaces whose Services are needed.
	ServicesIn                  []string
	Budgets, Attachments, Nodes bool
}
