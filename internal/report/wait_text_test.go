package report

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

func TestEveryWaitIsWordedWithValuesThatExist(t *testing.T) {
	source, err := os.ReadFile("wait_reasons.go")
	reasons := regexp.MustCompile(`WaitReason = "(\w+)"`).FindAllStringSubmatch(string(source), -1)
	if len(reasons) == 0 {
		t.Fatal("found no reason:", err)
	}
	objects := []cluster.Ref{cluster.KindDaemonSet.Named("shop", "agent"), cluster.KindPod.Named("shop", "agent-1")}
	for _, reason := range reasons {
		for count := range 3 {
			for _, details := range []string{"", "why"} {
				text := NewWait(WaitReason(reason[1]), objects[:count]...).WithDetails(details).String()
				if text == reason[1] || strings.Contains(text, "<nil>") || strings.Contains(text, "$") {
					t.Errorf("%s is worded %q", reason[1], text)
				}
			}
		}
	}
}

func TestAWaitKeepsTheClustersText(t *testing.T) {
	if got := NewWait(WaitAdmission).WithDetails("set $name or ${HOME}, 100%s").String(); got != "permission: set $name or ${HOME}, 100%s" {
		t.Errorf("got %s", got)
	}
}
