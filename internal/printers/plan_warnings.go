package printers

import (
	"fmt"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func describeWarning(warning report.Warning) string {
	switch w := warning.(type) {
	case report.ReadsForbidden:
		return fmt.Sprintf("you may not read %s, so the plan leaves out what they would show; the roles in deploy/rbac have these rights", strings.Join(w.Resources, ", "))
	case report.GracePeriodTooLong:
		return fmt.Sprintf("the grace period of pod %s (%s)%s is longer than the deadline (%s), so it may still be stopping then",
			w.Pod.Path(), w.GracePeriod, textIf(w.Pods > 1, fmt.Sprintf(", and of %d more,", w.Pods-1)), w.Timeout)
	default:
		return ""
	}
}
