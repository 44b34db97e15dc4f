package provision

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// A source installs programs into the bin folder of a prefix that does not exist yet.
type source struct {
	doing   string
	install func(ctx context.Context, prefix string) error
}

// cached returns the bin folder of a cache entry, which it installs at most once
// however many processes ask. Conda prefixes cannot be moved, so a marker, not a
// rename, tells a finished entry from an interrupted one.
func (p *Provisioner) cached(ctx context.Context, entry string, from source) (string, error) {
	prefix := filepath.Join(p.Cache, entry)
	bin, marker := filepath.Join(prefix, "bin"), filepath.Join(prefix, ".complete")
	if exists(marker) {
		return bin, nil
	}
	unlock, err := Lock(ctx, prefix+".lock", func() {
		fmt.Fprintf(p.Log, "Waiting for another process to install %s...\n", entry)
	})
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(marker) {
		return bin, nil
	}
	fmt.Fprintf(p.Log, "Installing %s into %s, once: %s...\n", entry, p.Cache, from.doing)
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	if err := from.install(ctx, prefix); err != nil {
		return "", fmt.Errorf("installing %s: %w", entry, err)
	}
	return bin, os.WriteFile(marker, nil, 0o644)
}

// Lock waits for an exclusive lock on path, calling onWait once if it must wait.
func Lock(ctx context.Context, path string, onWait func()) (unlock func(), err error) {
	for first := true; ; first = false {
		if unlock, err := TryLock(path); unlock != nil || err != nil {
			return unlock, err
		}
		if first {
			onWait()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// TryLock takes an exclusive lock on path, or returns nil if another holds it.
// The kernel releases the lock when the process dies.
func TryLock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, nil
		}
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return func() { _ = file.Close() }, nil
}
