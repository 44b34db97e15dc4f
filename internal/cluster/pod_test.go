package cluster_test

import (
	"reflect"
	"testing"

	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

func TestPackerSharesOnlyWhatIsEqual(t *testing.T) {
	pods := mt.NewCluster().Deployment("web", "a", "b", "c").Requests("cpu", "1").Pods
	pods[2].Labels["canary"], pods[2].Spec.NodeSelector = "true", map[string]string{"disk": "ssd"}
	packer := cluster.Packer{}
	var packed []*cluster.Pod
	for _, pod := range pods {
		kept := packer.NewPod(pod)
		if want := cluster.NewPod(pod); !reflect.DeepEqual(kept, want) {
			t.Errorf("got %+v, want %+v", kept, want)
		}
		packed = append(packed, kept)
	}
	if packed[0].Requirements != packed[1].Requirements {
		t.Error("two like pods do not share their needs")
	}
}
