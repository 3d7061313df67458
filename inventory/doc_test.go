//go:build linux

package inventory_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
	"github.com/rdmanl/rdmanl/rdmafake"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// These tests hold every call to one rule, which doc.go states: a result is either
// whole or comes with the error that kept it from being read.

// A call returns its result without durations, and every error in or beside it.
type call func(context.Context, *inventory.Host) (any, error)

func callsOf(device, netdev, address string) map[string]call {
	devices := func(list []inventory.Device, err error) (any, error) {
		for i := range list {
			err = errors.Join(err, list[i].Err)
			list[i].Duration = 0
		}
		return list, err
	}
	find := func(query string) call {
		return func(ctx context.Context, h *inventory.Host) (any, error) { return devices(h.Find(ctx, query)) }
	}
	calls := map[string]call{
		"Find by name":   find(device),
		"Find by netdev": find(netdev),
		"GIDs":           func(ctx context.Context, h *inventory.Host) (any, error) { return h.GIDs(ctx, device, 1) },
		"Snapshot": func(ctx context.Context, h *inventory.Host) (any, error) {
			s, err := h.Snapshot(ctx)
			return devices(cmp.Or(s, &inventory.Snapshot{}).Devices, err)
		},
		"QPs": func(ctx context.Context, h *inventory.Host) (any, error) { return collectQPs(ctx, h) },
		"Owners": func(ctx context.Context, h *inventory.Host) (any, error) {
			list, err := h.Owners(ctx)
			for i := range list {
				err = errors.Join(err, list[i].Err)
				list[i].Duration = 0
			}
			return list, err
		},
	}
	if address != "" {
		calls["Find by address"] = find(address)
	}
	return calls
}

// wholeOrFails reports whether the call failed.
func wholeOrFails(t *testing.T, what string, got, whole any, err error, errno syscall.Errno) bool {
	t.Helper()
	switch {
	case err == nil:
		test.Equal(t, what+", which reported no error", got, whole, cmpopts.EquateComparable(netip.Addr{}))
	case !errors.Is(err, errno), errors.Is(err, os.ErrNotExist), errors.Is(err, errors.ErrUnsupported), errors.Is(err, locate.ErrTooManyUevents):
		t.Errorf("%s: got the error %q, want one that matches only %q", what, err, errno)
	}
	return err != nil
}

// withSpareDescriptors runs f while the process can open only n more files.
func withSpareDescriptors(t *testing.T, n int, f func()) {
	var old syscall.Rlimit
	test.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &old))
	// A new descriptor takes the lowest free number, and the limit is on the number.
	var limit uint64
	for free := 0; free < n; limit++ {
		if _, err := unix.FcntlInt(uintptr(limit), unix.F_GETFD, 0); err != nil {
			free++
		}
	}
	test.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: old.Max}))
	defer func() { test.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &old)) }()
	f()
}

// checkFewDescriptors makes each call on a new Host with 0 to 4 spare descriptors,
// and then with enough.
func checkFewDescriptors(t *testing.T, open func() *inventory.Host, calls map[string]call) {
	const enough = 64
	for name, call := range calls {
		whole := test.Must(call(t.Context(), open()))(t)
		for _, spare := range []int{0, 1, 2, 3, 4, enough} {
			h := open()
			var got any
			var err error
			withSpareDescriptors(t, spare, func() { got, err = call(t.Context(), h) })
			what := fmt.Sprintf("%s with %d spare descriptors", name, spare)
			if failed := wholeOrFails(t, what, got, whole, err, syscall.EMFILE); spare == 0 || spare == enough {
				test.Equal(t, what+" failed", failed, spare == 0)
			}
			test.Check(t, h.Close())
		}
	}
}

// handBuiltHost adds a GID and processes to the host of mellanox. It returns a
// function that opens a Host on it.
func handBuiltHost(t *testing.T) (open func() *inventory.Host, roots []string) {
	sys, cards := mellanoxCards(t)
	sys.Put("class/infiniband/mlx5_0/ports/1", "gids/0", "fe80::1", "gid_attrs/types/0", "RoCE v2", "gid_attrs/ndevs/0", "eth0")
	config := inventory.Config{SysRoot: sys.Root, ProcRoot: busyProcfs(t).Root}
	k := rdmafake.New(t, &inventory.Snapshot{Devices: cards})
	startThreads(k.Device("mlx5_0"))
	return func() *inventory.Host {
		h := openFake(t, k, config)
		busy().showTo(h)
		return h
	}, []string{config.SysRoot, config.ProcRoot}
}

func TestHandBuiltFewDescriptors(t *testing.T) {
	open, _ := handBuiltHost(t)
	checkFewDescriptors(t, open, callsOf("mlx5_0", "ib0", "3b:00.0"))
}

func TestFewDescriptors(t *testing.T) {
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 2)
	devs[0].Hold(t, rdmatest.QPs, 3)
	open := func() *inventory.Host { return openHost(t, inventory.Config{Filter: only(devs[0].Name, devs[1].Name)}) }
	calls := callsOf(devs[0].Name, devs[0].Netdev, "")
	// The kernel adds the GID of the link-local address on its own time.
	gids := calls["GIDs"]
	calls["GIDs"] = func(ctx context.Context, h *inventory.Host) (any, error) {
		all, err := gids(ctx, h)
		return slices.DeleteFunc(all.([]inventory.GID), func(g inventory.GID) bool { return g.Addr.Unmap() != devs[0].Addr }), err
	}
	checkFewDescriptors(t, open, calls)
}

// Each file in turn is made to fail with EIO, and each directory with ELOOP.
func TestHandBuiltEachFileFails(t *testing.T) {
	open, roots := handBuiltHost(t)
	h, calls := open(), callsOf("mlx5_0", "ib0", "3b:00.0")
	whole := make(map[string]any)
	for name, call := range calls {
		whole[name] = test.Must(call(t.Context(), h))(t)
	}
	aside := filepath.Join(t.TempDir(), "aside")
	failures := make(map[string]int)
	for _, root := range roots {
		test.Check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.Type() == fs.ModeSymlink {
				return err
			}
			content, errno := filetree.FailsEIO, syscall.EIO
			if entry.IsDir() {
				content, errno = "-> "+entry.Name(), syscall.ELOOP
			}
			test.Check(t, os.Rename(path, aside))
			filetree.At(t, filepath.Dir(path)).Put(".", entry.Name(), content)
			for name, call := range calls {
				got, err := call(t.Context(), h)
				if wholeOrFails(t, name+" while "+path+" fails", got, whole[name], err, errno) {
					failures[name]++
				}
			}
			return errors.Join(os.Remove(path), os.Rename(aside, path))
		}))
	}
	test.Equal(t, "calls that met a failure", len(failures), len(calls))
}
