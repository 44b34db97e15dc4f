package report

import (
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// Fix is one way of dealing with a finding.
type Fix struct {
	// Description says what the fix does, where, and at what cost.
	Description string `json:"description"`
	// Flags are added to the same command, and Command is run before it. With neither, the fix
	// is for a person to carry out.
	Flags   []string `json:"flags,omitempty"`
	Command []string `json:"command,omitempty"`

	// explained is set if what to type does not speak for itself.
	explained bool
	// follows is set if it is no alternative to the fix before it, but the next step.
	follows bool
}

// Do is a fix for a person to carry out, until Pass or Kubectl gives it something to type.
func Do(description string) Fix { return Fix{Description: description} }

// Explain is Do for a fix whose description is shown beside what to type.
func Explain(description string) Fix { return Fix{Description: description, explained: true} }

// Afterwards returns the fix as the step after the one before it.
func (f Fix) Afterwards() Fix {
	f.follows = true
	return f
}

// Pass returns the fix with flags to add to the command.
func (f Fix) Pass(flags ...string) Fix {
	f.Flags = slices.Concat(f.Flags, flags)
	return f
}

// Kubectl returns the fix with a kubectl command.
func (f Fix) Kubectl(arguments ...string) Fix {
	f.Command = append([]string{"kubectl"}, arguments...)
	return f
}

// KubectlOn returns the fix with a verb of kubectl on one object in a namespace.
func (f Fix) KubectlOn(verb string, object cluster.Ref, flags ...string) Fix {
	return f.KubectlOnAll(verb, []cluster.Ref{object}, flags...)
}

// KubectlOnAll is KubectlOn for several objects of one kind and namespace.
func (f Fix) KubectlOnAll(verb string, objects []cluster.Ref, flags ...string) Fix {
	first := objects[0]
	kind := strings.ToLower(string(first.Kind))
	if first.Custom() {
		kind += "." + first.Group
	}
	// A budget may have any name, and one such as --all must not be taken for a flag.
	arguments, prefix := []string{verb}, kind+"/"
	if first.Is(cluster.KindBudget) &&
		!slices.ContainsFunc(objects, func(object cluster.Ref) bool { return strings.HasPrefix(object.Name, "-") }) {
		arguments, prefix = append(arguments, "pdb"), ""
	}
	for _, object := range objects {
		arguments = append(arguments, prefix+object.Name)
	}
	return f.Kubectl(slices.Concat(arguments, []string{"-n", first.Namespace}, flags)...)
}

// Edit returns the fix with a command that opens an object in an editor, unless its manager would undo that.
func (f Fix) Edit(object cluster.Ref, manager cluster.Manager) Fix {
	if manager.None() {
		return f.KubectlOn("edit", object)
	}
	return f.Through(manager)
}

// Through returns the fix with where to make the change, if something manages the object.
func (f Fix) Through(manager cluster.Manager) Fix {
	if manager.Tool != "" {
		f.Description += " in the source that " + manager.Tool + " applies, which would undo a change by hand"
	} else if !manager.None() {
		f.Description += " through its owner, " + manager.Owner.String()
	}
	return f
}

// String gives what to type, or else what to do. A command comes last, after any harm.
func (f Fix) String() string {
	switch {
	case f.Flags != nil:
		return "pass " + shellescape.QuoteCommand(f.Flags) + TextIf(f.explained, " to "+f.Description)
	case f.Command == nil:
		return f.Description
	default:
		return TextIf(f.explained, f.Description+": ") + shellescape.QuoteCommand(f.Command)
	}
}

// Sentence joins fixes into one sentence of alternatives.
func Sentence(fixes []Fix) string {
	parts := lists.Map(fixes, Fix.String)
	for i, fix := range fixes {
		switch {
		case i == 0:
		case fix.follows:
			parts[i] = "then " + parts[i]
		case fixes[i-1].Flags != nil && fix.Flags != nil:
			parts[i] = "or " + strings.TrimPrefix(parts[i], "pass ")
		case fix.Command != nil && !fix.explained:
			parts[i] = "or: " + parts[i]
		default:
			parts[i] = "or " + parts[i]
		}
	}
	return strings.Join(parts, ", ")
}

// Accept is the fix that accepts a reason for one workload or budget or, with a zero Ref, for all.
func Accept(reason Reason, object cluster.Ref) Fix {
	acceptance := Acceptance{reason, object.Namespace, object.Name}
	return Do("accept the finding, and what it foretells").Pass("--accept", acceptance.String())
}

// Exclude is the fix that leaves a node out.
func Exclude(node string) Fix { return Do("leave the node out").Pass("--exclude", node) }

// Right is a verb on a resource, as RBAC spells it.
type Right struct{ Verb, Resource, Subresource string }

func (r Right) String() string { return r.Verb + " on " + path.Join(r.Resource, r.Subresource) }

// Grant is the fix for a missing right.
func Grant(right Right) Fix { return Do("grant " + right.String()) }
