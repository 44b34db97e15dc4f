package sandbox

import "context"

// WithoutControllers runs fill while only etcd and the API server are up. It can then create
// owners together with their pods, and nothing competes with it for the CPU.
func (s *Sandbox) WithoutControllers(ctx context.Context, fill func() error) error {
	s.stopControllers()
	if err := fill(); err != nil {
		return err
	}
	return s.startControllers(ctx)
}
