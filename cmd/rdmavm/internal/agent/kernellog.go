//go:build linux

package agent

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// reportStart matches the first line of a WARN, a BUG, or a report of lockdep,
// of a sanitizer, or of a task, CPU or netdev that is stuck.
var reportStart = regexp.MustCompile(`^(-+\[ cut here \]|WARNING: |(watchdog: )?BUG: |UBSAN: |(rcu: )?INFO: (task |rcu_|trying to register)|unregister_netdevice: waiting)`)

// Only a WARN marks its end. Any other report is taken to end at a pause in the
// log, or at a length that holds several stack traces.
const (
	reportPause = time.Second
	reportLines = 200
)

// A reportFilter picks the kernel's reports of its own faults out of its log.
type reportFilter struct {
	left int           // the lines that the current report may still have
	last time.Duration // the time of the previous line
}

// line returns the text of a record of /dev/kmsg, or "" if it is in no report.
func (f *reportFilter) line(record string) string {
	header, text, _ := strings.Cut(record, ";")
	text, _, _ = strings.Cut(text, "\n")
	var priority, sequence, microseconds int64
	// A priority above 7 marks a line that a program wrote.
	if _, err := fmt.Sscanf(header, "%d,%d,%d", &priority, &sequence, &microseconds); err != nil || priority > 7 {
		return ""
	}
	at := time.Duration(microseconds) * time.Microsecond
	if reportStart.MatchString(text) {
		f.left = reportLines
	} else if f.left == 0 || at-f.last > reportPause {
		f.left = 0
		return ""
	}
	f.left, f.last = f.left-1, at
	if strings.HasPrefix(text, "---[ end trace") {
		f.left = 0
	}
	return fmt.Sprintf("[%12.6f] %s\n", at.Seconds(), text)
}

// sendReports sends the kernel's reports, from the boot on, as they come. The
// console would not do: it lacks the stack of a hung task, and a program can
// silence it. Finish returns when all that the log holds has been sent.
func sendReports(link *Link) (finish func()) {
	unwatched := func(err error) {
		_ = link.Send(Report, fmt.Appendf(nil, "(a warning may be missing, because reading the kernel's log failed: %v)\n", err))
	}
	fd, err := syscall.Open("/dev/kmsg", syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		unwatched(err)
		return func() {}
	}
	var filter reportFilter
	record := make([]byte, 8<<10)
	drain := func(uintptr) (failed bool) {
		for {
			switch n, err := syscall.Read(fd, record); {
			case errors.Is(err, syscall.EAGAIN):
				return false
			case errors.Is(err, syscall.EPIPE):
				unwatched(errors.New("it overflowed"))
			case err != nil:
				unwatched(err)
				return true
			default:
				if line := filter.line(string(record[:n])); line != "" {
					_ = link.Send(Report, []byte(line)) // a broken link also fails the last frame
				}
			}
		}
	}
	log := os.NewFile(uintptr(fd), "/dev/kmsg")
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if raw, err := log.SyscallConn(); err == nil {
			_ = raw.Read(drain) // calls drain whenever there is more, until the deadline
		}
	}()
	return func() {
		defer log.Close()
		_ = log.SetReadDeadline(time.Now())
		<-stopped
		drain(0)
	}
}
