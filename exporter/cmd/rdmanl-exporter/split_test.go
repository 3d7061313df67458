//go:build linux && integration

package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func procFile(t *testing.T, pid int, name string) string {
	t.Helper()
	return string(test.Must(os.ReadFile(fmt.Sprint("/proc/", pid, "/", name)))(t))
}

func glob(t *testing.T, pattern string) []string { return test.Must(filepath.Glob(pattern))(t) }

// readerOf returns the PID of a server's only child.
func readerOf(t *testing.T, server int) int {
	t.Helper()
	var children []byte
	for _, file := range glob(t, fmt.Sprintf("/proc/%d/task/*/children", server)) {
		children = append(children, test.Must(os.ReadFile(file))(t)...)
	}
	return test.Must(strconv.Atoi(strings.TrimSpace(string(children))))(t)
}

// holdersOf returns the processes that have the socket that listens on the port of url.
func holdersOf(t *testing.T, url string) (pids []int) {
	t.Helper()
	port := test.Must(strconv.Atoi(url[strings.LastIndex(url, ":")+1:]))(t)
	_, line, _ := strings.Cut(procFile(t, 1, "net/tcp"), fmt.Sprintf(":%04X 00000000:0000 0A ", port))
	socket := "socket:[" + strings.Fields(line)[5] + "]"
	for _, fd := range glob(t, "/proc/[0-9]*/fd/*") {
		if target, _ := os.Readlink(fd); target == socket { // Others may have been closed.
			pids = append(pids, test.Must(strconv.Atoi(strings.Split(fd, "/")[2]))(t))
		}
	}
	return pids
}

// inspectAs looks into a process as a user without capabilities. Linux asks for less to allow
// this than to allow any kind of tracing.
func inspectAs(user, pid int) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // The thread ends with the goroutine.
		for _, call := range []uintptr{unix.SYS_SETRESGID, unix.SYS_SETRESUID} {
			if _, _, errno := unix.RawSyscall(call, uintptr(user), uintptr(user), uintptr(user)); errno != 0 {
				panic(errno)
			}
		}
		result <- test.ErrOf(os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)))
	}()
	return <-result
}

// wantSplit checks the privileges of a server and its reader.
func wantSplit(t *testing.T, server, user int) {
	t.Helper()
	const none = "\t0000000000000000\n"
	for _, thread := range test.Must(os.ReadDir(fmt.Sprintf("/proc/%d/task", server)))(t) {
		test.Contains(t, procFile(t, server, "task/"+thread.Name()+"/status"),
			fmt.Sprintf("\nUid:\t%[1]d\t%[1]d\t%[1]d\t%[1]d\nGid:\t%[1]d\t%[1]d\t%[1]d\t%[1]d\n", user),
			"\nCapInh:"+none, "\nCapPrm:"+none, "\nCapEff:"+none, "\nCapAmb:"+none, "\nNoNewPrivs:\t1\n")
	}
	reader := readerOf(t, server)
	test.ErrorIs(t, "looking into the server", inspectAs(user, server), nil)
	test.ErrorIs(t, "looking into the reader", inspectAs(user, reader), os.ErrPermission)
	for _, pid := range []int{server, reader} {
		test.Equal(t, "the name", procFile(t, pid, "comm"), programName+"\n")
	}
}

func commandAsRoot(t *testing.T, args ...string) *exec.Cmd {
	cmd := exporterCommand(t, append(args, "--netns.all")...)
	cmd.SysProcAttr.Credential = &syscall.Credential{Groups: []uint32{0, 6}}
	return cmd
}

func TestServerHasNoPrivilege(t *testing.T) {
	dev := rdmatest.New(t)
	inheritable := commandAsRoot(t, "--web.user-id=1234", "--path.sysfs=/proc/1/root/sys")
	inheritable.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	for user, s := range map[int]*server{
		defaultServerID: startServer(t, commandAsRoot(t)),
		1234:            startServer(t, inheritable),
		nobody:          startForAllNamespaces(t),
	} {
		pid := s.cmd.Process.Pid
		got := s.scrape(t)
		got.want(t, 4, "rdma_port_state", label("device", dev.Name), "netns=")
		// startForAllNamespaces turns off the exporter's own metrics.
		for _, name := range []string{"process_open_fds", "reader_process_open_fds"} {
			test.Equal(t, name+" is there", got.values(name) != nil, user != nobody)
		}
		wantSplit(t, pid, user)
		test.Contains(t, procFile(t, pid, "status"), "\nGroups:\t \n")
		test.Equal(t, "holders of the socket", holdersOf(t, s.url), []int{pid})
	}
}

func TestServerOnAPrivilegedPort(t *testing.T) {
	const url = "http://127.0.0.1:879"
	s := startServer(t, commandAsRoot(t, "--web.listen-address=127.0.0.1:879"))
	test.Eventually(t, "both addresses", func() bool { return len(listening.FindAllString(s.log(), -1)) == 2 })
	for _, address := range listening.FindAllStringSubmatch(s.log(), -1) {
		s.url = "http://" + address[1]
		s.scrape(t).want(t, 1, "rdma_scrape_success")
	}
	wantSplit(t, s.cmd.Process.Pid, defaultServerID)
	test.Equal(t, "holders of the socket", holdersOf(t, url), []int{s.cmd.Process.Pid})
}

func TestServerNeedsItsOwnRightToTheKey(t *testing.T) {
	dir := publicDir(t)
	client, key := writeCertificate(t, dir), filepath.Join(dir, "key.pem")
	config := "--web.config.file=" + writeFile(t, dir, "web.yml", []byte("tls_server_config: {cert_file: cert.pem, key_file: key.pem}"))
	test.Check(t, os.Chmod(key, 0o640))
	wantRefusal(t, commandAsRoot(t, config), fmt.Sprint("as user ", defaultServerID), key, "permission denied")

	test.Check(t, os.Chown(key, 0, defaultServerID))
	s := startServer(t, commandAsRoot(t, config))
	status, _ := get(t, client, strings.Replace(s.url, "http", "https", 1)+"/metrics", longTimeout)
	test.Equal(t, "status", status, http.StatusOK)
}

// wantRefusal also waits for the reader, which shares the command's standard error.
func wantRefusal(t *testing.T, cmd *exec.Cmd, says ...string) {
	t.Helper()
	cmd.Args = append(cmd.Args, "--web.listen-address=127.0.0.1:0")
	output, _ := cmd.CombinedOutput() // The status is checked below.
	test.Equal(t, "exit status", cmd.ProcessState.ExitCode(), 1)
	test.Contains(t, string(output), says...)
	test.Equal(t, "it has listened", listening.Match(output), false)
}

func TestNeverServesWithPrivilege(t *testing.T) {
	// This user namespace has no user but root.
	cmd := exporterCommand(t, "--netns.all")
	onlyRoot := []syscall.SysProcIDMap{{Size: 1}}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: onlyRoot, GidMappings: onlyRoot}
	wantRefusal(t, cmd, "CAP_SETUID")

	cmd = commandAsRoot(t)
	cmd.Env = []string{serverVariable + "={}"}
	wantRefusal(t, cmd, "still has privilege")
}

func TestServerAndReaderEndTogether(t *testing.T) {
	for _, c := range []struct {
		name   string
		target func(server, reader int) int
		signal syscall.Signal
		want   string
	}{
		{"the server is stopped", func(server, _ int) int { return server }, syscall.SIGTERM, "exit status 0"},
		{"both are stopped", func(server, _ int) int { return -server }, syscall.SIGTERM, "exit status 0"},
		{"both are interrupted", func(server, _ int) int { return -server }, syscall.SIGINT, "exit status 0"},
		{"the server is killed", func(server, _ int) int { return server }, syscall.SIGKILL, "signal: killed"},
		{"the reader is killed", func(_, reader int) int { return reader }, syscall.SIGKILL, "exit status 1"},
	} {
		cmd := commandAsRoot(t)
		cmd.SysProcAttr.Setpgid = true
		s := startServer(t, cmd)
		test.Check(t, syscall.Kill(c.target(cmd.Process.Pid, readerOf(t, cmd.Process.Pid)), c.signal))
		<-s.exited // only once both have closed their standard error
		test.Equal(t, c.name, cmd.ProcessState.String(), c.want)
		test.Equal(t, c.name+", and the log blames the reader", strings.Contains(s.log(), "the reader has ended: signal: killed"), c.want == "exit status 1")
	}
}
