// Command library-drain drains nodes as node controllers do: with kubectl's
// pkg/drain, no client rate limit, and all the named nodes at once.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/kubectl/pkg/drain"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, nodes []string) error {
	kubeconfig := os.Getenv(clientcmd.RecommendedConfigPathEnvVar)
	if kubeconfig == "" {
		return errors.New("KUBECONFIG is not set")
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	helper := &drain.Helper{
		Ctx: ctx, Client: client, Out: os.Stdout, ErrOut: os.Stderr,
		// kubectl's own values.
		GracePeriodSeconds: -1, EvictErrorRetryDelay: 5 * time.Second,
	}
	err = forEach(nodes, func(name string) error {
		node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return drain.RunCordonOrUncordon(helper, node, true)
	})
	if err != nil {
		return err
	}
	return forEach(nodes, func(name string) error { return drain.RunNodeDrain(helper, name) })
}

func forEach(nodes []string, do func(string) error) error {
	var group errgroup.Group
	for _, name := range nodes {
		group.Go(func() error { return do(name) })
	}
	return group.Wait()
}
