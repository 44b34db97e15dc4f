package sandbox

import (
	"fmt"
	"net"
	"path/filepath"
	"strconv"

	"github.com/kubectl-ops/kubectl-ops/test/provision"
)

// The range lies below the kernel's ephemeral ports, so no outgoing connection
// takes a port before its server starts or while that restarts.
const firstPort, lastPort = 21000, 22000

type ports struct {
	apiServer, etcd, etcdPeer int
	unlock                    func()
}

// reserve takes three free ports, and holds a lock that keeps other sandboxes off them.
func (p *ports) reserve(cache string) error {
	for base := firstPort; base < lastPort; base += 3 {
		unlock, err := provision.TryLock(filepath.Join(cache, "ports", strconv.Itoa(base)))
		if err != nil {
			return err
		}
		if unlock == nil {
			continue
		}
		if isFree(base) && isFree(base+1) && isFree(base+2) {
			*p = ports{base, base + 1, base + 2, unlock}
			return nil
		}
		unlock()
	}
	return fmt.Errorf("no free loopback ports between %d and %d", firstPort, lastPort)
}

func (p *ports) release() {
	if p.unlock != nil {
		p.unlock()
	}
}

func isFree(port int) bool {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	return err == nil && listener.Close() == nil
}
