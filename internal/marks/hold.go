package marks

import (
	"cmp"
	"slices"
	"time"
)

// Hold is one party's reason to keep a node cordoned. The node opens when none is left.
type Hold struct {
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
	// ForRoll is set on a roll's hold, which passes to the roll that next takes the node.
	ForRoll bool `json:"forRoll,omitempty"`
	// UncordonOnFailure is set if its command may yet release it, so that no other relies on it.
	UncordonOnFailure bool `json:"uncordonOnFailure,omitempty"`
}

// Equal reports whether two holds would be stored alike.
func (h Hold) Equal(other Hold) bool {
	since := h.Since
	h.Since = other.Since
	return h == other && since.Equal(other.Since)
}

// Covers reports whether the hold makes another needless, as when a command is repeated.
func (h Hold) Covers(other Hold) bool {
	return h.By == other.By && (h.Reason == other.Reason || other.Reason == "") && !h.ForRoll && !h.UncordonOnFailure
}

// Holds lists the holds that our commands have placed, oldest first. The mark may be nil.
func (d *Drain) Holds() []Hold {
	switch {
	case d == nil:
		return nil
	case len(d.StoredHolds) > 0:
		return slices.Clone(d.StoredHolds)
	case d.OwnCordon || d.By != "" || d.Reason != "":
		return []Hold{{By: d.By, Reason: d.Reason, Since: d.Since, ForRoll: d.ForRoll}}
	default:
		return nil
	}
}

// WithHolds returns the mark with these holds. Past the limit, it keeps the oldest ones and the newest.
func (d Drain) WithHolds(holds []Hold) Drain {
	if len(holds) > maxHolds {
		holds = slices.Concat(holds[:maxHolds-1], holds[len(holds)-1:])
	}
	return Drain{OwnCordon: d.OwnCordon && len(holds) > 0, StoredHolds: holds, Ready: d.Ready, Claims: d.Claims}
}

// String says who holds a cordon, since when and why.
func (h Hold) String() string {
	text := cmp.Or(h.By, "someone")
	if h.ForRoll {
		text = "a roll of " + text
	}
	if !h.Since.IsZero() {
		text += " since " + h.Since.UTC().Format(time.RFC3339)
	}
	if h.Reason != "" {
		text += " (" + h.Reason + ")"
	}
	return text
}
