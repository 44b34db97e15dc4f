package harness

// Beside returns another Env on the same cluster, with its own namespace, pool and user.
func (e *Env) Beside() *Env {
	e.T.Helper()
	return newEnv(e.T, e.Cluster, e.Plugin)
}
