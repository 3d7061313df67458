package procfs

import (
	"fmt"
	"os"
	"strconv"
)

// A State is what a thread is doing, or "" if that is not known. Package inventory's
// ProcessState explains the values.
type State string

// The states.
const (
	Running         State = "running"
	Sleeping        State = "sleeping"
	Uninterruptible State = "uninterruptible"
	Stopped         State = "stopped"
	Traced          State = "traced"
	Zombie          State = "zombie"
)

// stateOf decodes the letters of task_state_array.
func stateOf(status []byte) State {
	state := statusField(status, "State")
	switch state[:min(1, len(state))] {
	case "R":
		return Running
	case "S", "I": // I is a wait that the kernel expects to be long.
		return Sleeping
	case "D":
		return Uninterruptible
	case "T":
		return Stopped
	case "t":
		return Traced
	case "Z", "X":
		return Zombie
	}
	return ""
}

// survivor returns a thread that lives on in a process whose main thread has exited, and its
// state. If there is none, it returns the main thread, which is then all that is left.
func survivor(root string, pid uint64) (uint64, State, error) {
	tasks := fmt.Sprintf("%s/%d/task/", root, pid)
	threads, err := PIDs(tasks)
	if unlessAbsent(err) != nil {
		return 0, "", err
	}
	for _, thread := range threads {
		status, err := os.ReadFile(tasks + strconv.Itoa(thread) + "/status")
		if unlessAbsent(err) != nil {
			return 0, "", err
		}
		if state := stateOf(status); err == nil && state != Zombie {
			return uint64(thread), state, nil
		}
	}
	return pid, Zombie, nil
}
