package main

import (
	"encoding/json"
	"fmt"
	"os"
	"time"
)

// With --netns.all the program runs itself twice, and these variables tell it which part to play.
const (
	readerVariable = "RDMANL_EXPORTER_READER"
	serverVariable = "RDMANL_EXPORTER_SERVER" // holds a handover
)

// A handover is what the server inherits from the time when its process had privilege.
type handover struct {
	ReaderPID         int
	Requests, Answers uintptr
	Listeners         map[string]uintptr // by their --web.listen-address
}

// takeOver returns the handover, once it has made sure that no privilege came with it.
func takeOver() (*handover, error) {
	h := new(handover)
	if err := json.Unmarshal([]byte(os.Getenv(serverVariable)), h); err != nil {
		return nil, fmt.Errorf("$%s: %w", serverVariable, err)
	}
	return h, checkUnprivileged()
}

// connect returns the way to the reader, and a function that ends the reader.
func (h *handover) connect() (r *remote, stop func() string) {
	requests := os.NewFile(h.Requests, "requests")
	return newRemote(requests, os.NewFile(h.Answers, "answers")), func() string {
		// The server may not signal a reader of another user.
		requests.Close()
		ended := make(chan string, 1)
		go func() {
			reader, _ := os.FindProcess(h.ReaderPID) // cannot fail on Linux
			state, _ := reader.Wait()                // A nil state prints as such.
			ended <- state.String()
		}()
		select {
		case how := <-ended:
			return how
		case <-time.After(stopTime):
			return "still running"
		}
	}
}
