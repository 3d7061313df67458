//go:build linux

package cache

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// TestMain doubles as a process that is killed while it fills an entry.
func TestMain(m *testing.M) {
	if dir := os.Getenv("CACHE_TEST_DIE_IN"); dir != "" {
		_, _ = (&Cache{Dir: dir}).Get("entry", func(dir string) error {
			_ = os.WriteFile(filepath.Join(dir, "half"), nil, 0o644)
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		})
	}
	m.Run()
}

func write(text string) func(string) error {
	return func(dir string) error { return os.WriteFile(filepath.Join(dir, "file"), []byte(text), 0o644) }
}

func wantEntry(t *testing.T, c *Cache, fill func(string) error, want string) {
	t.Helper()
	dir, err := c.Get("entry", fill)
	got, _ := os.ReadFile(filepath.Join(dir, "file"))
	files, _ := os.ReadDir(dir)
	if err != nil || string(got) != want || len(files) != 1 {
		t.Errorf("entry holds %q among %v, error %v; want only %q", got, files, err, want)
	}
}

func TestConcurrentGetsFillOnce(t *testing.T) {
	c := &Cache{Dir: t.TempDir()}
	var fills atomic.Int32
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			wantEntry(t, c, func(dir string) error { fills.Add(1); return write("whole")(dir) }, "whole")
		})
	}
	wg.Wait()
	if n := fills.Load(); n != 1 {
		t.Errorf("filled %d times", n)
	}
}

func TestKilledFillLeavesNoEntry(t *testing.T) {
	c := &Cache{Dir: t.TempDir()}
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "CACHE_TEST_DIE_IN="+c.Dir)
	if err := cmd.Run(); err == nil || !exists(filepath.Join(c.Dir, ".entry.partial", "half")) {
		t.Fatalf("the child did not die halfway: %v", err)
	}
	wantEntry(t, c, write("whole"), "whole")
}

func TestFailureChangesNothing(t *testing.T) {
	c := &Cache{Dir: t.TempDir()}
	errBroken := errors.New("broken")
	fail := func(dir string) error { return errors.Join(write("half")(dir), errBroken) }
	if _, err := c.Get("entry", fail); !errors.Is(err, errBroken) {
		t.Errorf("Get: %v", err)
	}
	wantEntry(t, c, write("old"), "old")
	if _, err := c.Store("entry", true, fail); !errors.Is(err, errBroken) {
		t.Errorf("Store: %v", err)
	}
	wantEntry(t, c, fail, "old")
	if _, err := c.Store("entry", true, write("new")); err != nil {
		t.Error(err)
	}
	wantEntry(t, c, fail, "new")
}

func TestBadNames(t *testing.T) {
	c := &Cache{Dir: t.TempDir()}
	for _, name := range []string{"", ".", "..", "../x", "a/b"} {
		if _, err := c.Get(name, write("")); err == nil {
			t.Errorf("%q: no error", name)
		}
	}
}
