//go:build linux

package procfs

import (
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
)

func TestHandBuiltProcess(t *testing.T) {
	const missing = "-> nowhere"
	uid := test.Ptr[uint32](1000)
	for name, tt := range map[string]struct {
		file, content string
		want          *Process
		err           error
	}{
		"whole":                          {"8/comm", "worker", &Process{PID: 7, UID: uid, Command: "train", Cgroup: "/job"}, nil},
		"a kernel without cgroups":       {"7/cgroup", missing, &Process{PID: 7, UID: uid, Command: "train"}, nil},
		"the thread has exited":          {"8/status", missing, nil, nil},
		"the thread was just reaped":     {"8/status", "Name:\tx\nTgid:\t0", nil, nil},
		"the process exits midway":       {"7", missing, nil, nil},
		"status fails":                   {"8/status", filetree.FailsEIO, nil, syscall.EIO},
		"status is garbled":              {"8/status", "Name:\tx", nil, strconv.ErrSyntax},
		"the main thread has exited":     {"7/status", "Name:\tx\nState:\tZ (zombie)\nUid:\t1000", &Process{PID: 7, UID: uid, Command: "train", Cgroup: "/thread", State: Stopped}, nil},
		"status shows no user":           {"7/status", "Name:\tx", &Process{PID: 7, Command: "train", Cgroup: "/job"}, nil},
		"the user is garbled":            {"7/status", "Name:\tx\nUid:\t-1", nil, strconv.ErrSyntax},
		"the main thread's status fails": {"7/status", filetree.FailsEIO, nil, syscall.EIO},
		"cgroup fails":                   {"7/cgroup", filetree.FailsEIO, nil, syscall.EIO},
		"comm fails":                     {"7/comm", filetree.FailsEIO, nil, syscall.EIO},
		"the reader's status fails":      {"self/status", filetree.FailsEIO, nil, syscall.EIO},
	} {
		proc := filetree.New(t)
		proc.Put(".", "8/status", "Name:\tTgid:\\n1\nTgid:\t7\nUid:\t5\t5\t5\t5", "8/cgroup", "0::/thread",
			"7/task/7/status", "Name:\tx\nState:\tZ (zombie)", "7/task/8/status", "Name:\tx\nState:\tT (stopped)",
			"7/status", "Name:\tx\nUid:\t1000\t0\t0\t0", "7/comm", "train", "7/cgroup", "0::/job", tt.file, tt.content)
		got, err := NewReader(proc.Root).Process(8)
		test.Equal(t, name, got, tt.want)
		if test.ErrorIs(t, name, err, tt.err); err != nil {
			test.Contains(t, err.Error(), proc.Root+"/"+tt.file)
		}
	}
}

func TestHandBuiltLockedMemory(t *testing.T) {
	const before = "Max open files            1024                 4096                 files     \nMax locked memory         "
	for content, tt := range map[string]struct {
		want Limit
		err  error
	}{
		before + "65536                unlimited            bytes     ": {Limit{Bytes: test.Ptr[uint64](65536)}, nil},
		before + "0                    0                    bytes     ": {Limit{Bytes: new(uint64)}, nil},
		before + "unlimited            unlimited            bytes     ": {Limit{Unlimited: true}, nil},
		"-> nowhere":      {},
		"-> /dev/null":    {},
		"garbled":         {err: strconv.ErrSyntax},
		filetree.FailsEIO: {err: syscall.EIO},
	} {
		proc := filetree.New(t)
		proc.Put("7", "limits", content)
		got, err := NewReader(proc.Root).LockedMemory(7)
		test.Equal(t, content, got, tt.want)
		test.ErrorIs(t, content, err, tt.err)
	}
}

func TestWhichErrnosMeanAbsent(t *testing.T) {
	for errno, want := range map[syscall.Errno]bool{
		syscall.ENOENT: true, syscall.ESRCH: true, syscall.EPERM: true,
		syscall.EACCES: false, syscall.EMFILE: false, syscall.ENFILE: false, syscall.ENOMEM: false,
	} {
		test.Equal(t, errno.Error(), unlessAbsent(&fs.PathError{Err: errno}) == nil, want)
	}
}

func TestHandBuiltForeignProcfs(t *testing.T) {
	for self, want := range map[string]bool{"NSpid:\t7": false, "NSpid:\t4711\t7": true, "": true} {
		proc := filetree.New(t)
		proc.Put(".", "self", "-> 7")
		if self != "" {
			proc.Put("7", "status", "Name:\tx\n"+self)
		}
		test.Equal(t, strconv.Quote(self)+" is foreign", test.Must(NewReader(proc.Root).root())(t) != proc.Root, want)
	}
}

func TestLiveAndExitedThreads(t *testing.T) {
	thread := uint32(syscall.Gettid())
	test.Equal(t, "this thread exists", ThreadExists(thread), true)
	test.Equal(t, "its process", test.Must(NewReader("/proc").Process(thread))(t).PID, os.Getpid())

	child := exec.Command(test.Must(os.Executable())(t), "-test.run=^$")
	test.Check(t, child.Run())
	exited := uint32(child.Process.Pid)
	test.Equal(t, "an exited thread exists", ThreadExists(exited), false)
	test.Equal(t, "its process", test.Must(NewReader("/proc").Process(exited))(t), nil)
}
