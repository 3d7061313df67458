package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/rdmanl/rdmanl/internal/saved"
	"github.com/rdmanl/rdmanl/inventory"
)

// Runs that overlap take no lock, since one that hangs would hold up the rest. Each replaces the
// file whole and the last wins, so at worst an event is reported twice.

var (
	errBadStatePath = errors.New("-state needs a regular file of its own")
	errDamagedState = errors.New("starting afresh, because the state is damaged")
)

func (o *options) keepsState() bool { return o.statePath != "" && o.statePath != os.DevNull }

// loadState returns nil if there is no earlier snapshot. After any error but errDamagedState
// the file must stay as it is.
func (o *options) loadState(ctx context.Context) (*inventory.Snapshot, error) {
	if !o.keepsState() {
		return nil, nil
	}
	// A dead file server must leave the time to read the host.
	ctx, cancel := context.WithTimeoutCause(ctx, o.config.Timeout/5+readGrace/2, errTimeout)
	defer cancel()
	snapshot, err := within(ctx, o.readState)
	switch {
	case err == nil, errors.Is(err, os.ErrNotExist):
		return snapshot, nil
	case errors.Is(err, errBadStatePath):
		return nil, err
	case ctx.Err() != nil, errors.As(err, new(*os.PathError)):
		return nil, fmt.Errorf("cannot read the state: %w", err)
	}
	return nil, fmt.Errorf("%w: %w", errDamagedState, err)
}

func (o *options) readState() (*inventory.Snapshot, error) {
	info, err := os.Stat(o.statePath)
	if o.statePath == "-" || err == nil && (!info.Mode().IsRegular() || isFile(info, o.fromPath) || isFile(info, o.likePath)) {
		return nil, fmt.Errorf("%w, which %q is not", errBadStatePath, o.statePath)
	}
	if err != nil || info.Size() == 0 {
		return nil, err
	}
	return saved.Open(o.statePath)
}

func isFile(info os.FileInfo, path string) bool {
	other, err := os.Stat(path)
	return err == nil && os.SameFile(info, other)
}

func (o *options) saveState(ctx context.Context, baseline *inventory.Snapshot) error {
	if !o.keepsState() || baseline == nil {
		return nil
	}
	data, err := json.Marshal(baseline)
	if err == nil {
		_, err = within(ctx, func() (struct{}, error) { return struct{}{}, replaceFile(followLinks(o.statePath), append(data, '\n')) })
	}
	if err != nil {
		// The error of a system call would name the temporary file.
		return fmt.Errorf("cannot write the state to %q: %w", o.statePath, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}

// followLinks differs from [filepath.EvalSymlinks] in that the last target need not exist.
func followLinks(path string) string {
	const mostLinks = 40 // as in Linux
	for range mostLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if dir, _ := filepath.Split(path); !filepath.IsAbs(target) {
			target = dir + target
		}
		path = target
	}
	return path
}

// replaceFile lets a reader see the old content or the new, and keeps the file's permissions.
// It does not sync, because a file that a crash has damaged is only started afresh.
func replaceFile(path string, data []byte) error {
	dir, _ := filepath.Split(path)
	file, err := os.OpenFile(fmt.Sprintf("%s.rdmanl-%x", dir, rand.Uint64()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if old, err := os.Stat(path); err == nil {
		_ = file.Chmod(old.Mode().Perm()) // Some file systems have no permissions.
	}
	_, err = file.Write(data)
	if err = cmp.Or(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // The first error is the one to report.
	}
	return err
}
