package roll

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// resumableFor is how long a run without a --run-id may lie unfinished, and still be resumed.
const resumableFor = 7 * 24 * time.Hour

// resumeAt returns the phase at which a node that is not Done goes on.
func resumeAt(progress marks.Roll, node *cluster.Node, expectReboot Choice) marks.Phase {
	// A node that was uncordoned before it came back may have pods again, and a reboot still to come.
	succeeded := progress.Phase == marks.PhaseVerify || progress.Phase == marks.PhaseReady && node.Cordoned
	if succeeded || rebootWouldCount(progress, node, expectReboot) && rebooted(node, progress.Baseline) {
		return marks.PhaseReplace
	}
	return marks.PhaseDrain
}

// rebootWouldCount reports whether a run ended before it saw COMMAND's result, which a reboot would give.
func rebootWouldCount(progress marks.Roll, node *cluster.Node, expectReboot Choice) bool {
	started := progress.Phase == marks.PhaseCommand || progress.Phase == marks.PhaseDrain && progress.BootID != ""
	return started && node.Cordoned && expectReboot == Yes && !progress.CommandFailed
}

// awaitsReturn reports whether COMMAND has been started, and the node has not been seen back.
func awaitsReturn(phase marks.Phase) bool {
	return phase == marks.PhaseCommand || phase == marks.PhaseReady
}

// commandInEffect is awaitsReturn for a COMMAND that is not known to have failed.
func commandInEffect(progress marks.Roll) bool {
	return awaitsReturn(progress.Phase) && !progress.CommandFailed
}

// startOver returns the progress of a node that is to be drained.
func startOver(earlier marks.Roll, node *cluster.Node, expectReboot Choice) marks.Roll {
	progress := marks.Roll{
		RunID: earlier.RunID, Phase: marks.PhaseDrain, Baseline: earlier.Baseline, Updated: earlier.Updated,
	}
	if !rebootWouldCount(earlier, node, expectReboot) {
		progress.BootID = ""
	}
	return progress
}

// commandFailedError and noEffectError are failures after which the next run repeats COMMAND. After the
// second, a reboot that comes late still counts.
type (
	commandFailedError struct{ error }
	noEffectError      struct{ error }
)

// afterFailure returns the progress that the next run finds.
func afterFailure(progress marks.Roll, cause error) marks.Roll {
	progress.Message = marks.Truncate(cause.Error())
	progress.CommandFailed = is[commandFailedError](cause)
	if progress.CommandFailed || is[noEffectError](cause) {
		progress.Phase = marks.PhaseCommand
	}
	// The last write has failed. The next run would skip a finished node, and leave it cordoned.
	if progress.IsDone() {
		progress.Phase = marks.PhaseVerify
	}
	return progress
}

// digest is the same for two requests that do the same to the same nodes. It leaves out --exclude, which is
// how a run goes on past a broken node.
func (r Request) digest() string {
	hash := sha256.New()
	names := slices.Compact(slices.Sorted(slices.Values(r.Nodes.Names)))
	fmt.Fprintf(hash, "%q %v %q", names, r.Nodes.Selector, r.Command.Args)
	program := r.Command.Args[0]
	if r.OnNode == nil && filepath.Base(program) != program {
		hashFile(hash, program, "")
	}
	// Of other files only scripts count. A log may grow, and ssh may differ on the machine that resumes.
	onPath, _ := exec.LookPath(program)
	for _, path := range append([]string{onPath}, r.Command.Args...) {
		hashFile(hash, path, "#!")
	}
	return fmt.Sprintf("%.5x", hash.Sum(nil))
}

// hashFile adds a regular file to the hash, if it can be read and starts with the prefix.
func hashFile(hash io.Writer, path, prefix string) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	if start, _ := io.ReadAll(io.LimitReader(file, int64(len(prefix)))); string(start) == prefix {
		_, _ = io.Copy(hash, file)
	}
}

// deriveRunID returns the ID of the digest's unfinished run, or else a new one. A finished run leaves its
// ID nowhere, and the start time in an ID keeps the marks of an expired run from counting for a later one.
func deriveRunID(digest string, lease *coordinationv1.Lease, nodes nodeMap, now time.Time) (id string, resumed bool) {
	prefix := digest + "-"
	consider := func(runID string, updated time.Time) {
		if strings.HasPrefix(runID, prefix) && now.Sub(updated) < resumableFor {
			id = max(id, runID)
		}
	}
	if renewed := lease.Spec.RenewTime; renewed != nil {
		consider(runOn(lease).RunID, renewed.Time)
	}
	for _, node := range nodes {
		if progress := node.Mark.Roll; progress != nil {
			consider(progress.RunID, progress.Updated)
		}
	}
	return cmp.Or(id, prefix+now.UTC().Format("20060102-150405")), id != ""
}
