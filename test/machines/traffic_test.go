//go:build machines

package machines

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const requestsPerSecond = 20

// answers sends one request, on a new connection.
func answers(url string) bool {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}
	response, err := client.Get(url)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// failedRequests sends requests at a steady rate while work runs, and counts those that fail. None is repeated.
func failedRequests(url string, work func()) int {
	var failed atomic.Int64
	var requests sync.WaitGroup
	ctx, stop := context.WithTimeout(context.Background(), patience)
	defer stop()
	requests.Go(func() {
		for tick := time.Tick(time.Second / requestsPerSecond); ctx.Err() == nil; <-tick {
			requests.Go(func() {
				if !answers(url) {
					failed.Add(1)
				}
			})
		}
	})
	work()
	stop()
	requests.Wait()
	return int(failed.Load())
}
