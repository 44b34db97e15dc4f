package cluster

import "time"

// NodeLease is what a watch has seen of the Lease that a node's kubelet renews. It is zero if the node has
// none. The kubelet's clock is only ever compared with itself.
type NodeLease struct {
	RenewTime time.Time
	Duration  time.Duration
	// Seen is when, by our clock, RenewTime was first read. Renewed is false if that was in the first list.
	Seen    time.Time
	Renewed bool
	// AfterSilence is set if the kubelet was silent before its last renewal.
	AfterSilence bool
}

// silence is two of the kubelet's intervals, each of which is a quarter of the Lease's duration.
func (l NodeLease) silence() time.Duration { return l.Duration / 2 }

// Silent reports whether the kubelet has missed its renewals.
func (l NodeLease) Silent(now time.Time) bool { return now.Sub(l.Seen) > l.silence() }

// Update returns the Lease after a later reading of it.
func (l NodeLease) Update(read NodeLease) NodeLease {
	if read.RenewTime.Equal(l.RenewTime) {
		return l
	}
	read.Renewed = true
	read.AfterSilence = read.RenewTime.Sub(l.RenewTime) > read.silence()
	return read
}
