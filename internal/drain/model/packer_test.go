package model_test

import (
	"reflect"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
	mt "github.com/kubectl-ops/kubectl-ops/internal/drain/model/modeltest"
)

func TestPackerSharesOnlyWhatIsEqual(t *testing.T) {
	pods := mt.NewCluster().Deployment("web", "a", "b", "c").Requests("cpu", "1").Pods
	pods[2].Labels["canary"], pods[2].Spec.NodeSelector = "true", map[string]string{"disk": "ssd"}
	packer := model.Packer{}
	var packed []*model.Pod
	for _, pod := range pods {
		kept := packer.NewPod(pod)
		if want := model.NewPod(pod); !reflect.DeepEqual(kept, want) {
			t.Errorf("got %+v, want %+v", kept, want)
		}
		packed = append(packed, kept)
	}
	if &packed[0].Needs.Requests[0] != &packed[1].Needs.Requests[0] {
		t.Error("two like pods do not share their needs")
	}
}
