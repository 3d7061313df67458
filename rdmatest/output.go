package rdmatest

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

const (
	outputLimit  = 1 << 20 // what is kept of a server's output
	summaryLimit = 8 << 10 // what a failure shows of it
	// drainLimit is how long a child that has left the server's process group can delay
	// the report, by keeping the pipe open.
	drainLimit = 2 * time.Second
)

// An output keeps the end of what a program writes.
type output struct {
	pipe *os.File
	read chan struct{} // closed when the pipe has been read

	mu    sync.Mutex
	tail  []byte
	total int64
}

// startWithOutput starts cmd with a pipe of its own. With one from package exec, Wait
// would not return while a child of the program had it open.
func startWithOutput(cmd *exec.Cmd) (*output, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	cmd.Stdout, cmd.Stderr = w, w
	if err := cmd.Start(); err != nil {
		r.Close()
		return nil, err
	}
	o := &output{pipe: r, read: make(chan struct{})}
	go func() {
		defer close(o.read)
		_, _ = io.Copy(o, r) // fails only when finish closes the pipe
	}()
	return o, nil
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.total += int64(len(p))
	if o.tail = append(o.tail, p...); len(o.tail) > 2*outputLimit {
		o.tail = append(o.tail[:0], o.tail[len(o.tail)-outputLimit:]...)
	}
	return len(p), nil
}

// finish reads the rest, once the program has ended.
func (o *output) finish() {
	select {
	case <-o.read:
	case <-time.After(drainLimit):
	}
	o.pipe.Close()
}

// last returns at most n bytes, and how many came before them.
func (o *output) last(n int) (text string, before int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	text = string(o.tail[max(0, len(o.tail)-n):])
	return text, o.total - int64(len(text))
}

func (o *output) summary() string {
	text, before := o.last(summaryLimit)
	switch text = strings.TrimSuffix(text, "\n"); {
	case before > 0:
		return fmt.Sprintf("its output, after the first %d bytes:\n%s", before, text)
	case text == "":
		return "it wrote nothing"
	}
	return "its output:\n" + text
}
