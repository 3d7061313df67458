package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// answerTime is how long the reader has to answer, after the time for reading devices is over.
const answerTime = 30 * time.Second

var errReaderEnded = errors.New("the reader has ended")

// A remote is the server's end of the pipes to the reader.
type remote struct {
	requests io.Writer
	gone     chan struct{} // closed when the answers have ended

	asking sync.Mutex // keeps the requests in the order of their numbers
	asked  uint64

	mu      sync.Mutex
	waiting map[uint64]chan<- []byte
}

func newRemote(requests io.Writer, answers io.Reader) *remote {
	r := &remote{requests: requests, gone: make(chan struct{}), waiting: make(map[uint64]chan<- []byte)}
	go r.receive(answers)
	return r
}

func (r *remote) receive(answers io.Reader) {
	defer close(r.gone)
	for {
		var header answerHeader
		if binary.Read(answers, binary.NativeEndian, &header) != nil {
			return
		}
		body := make([]byte, header.Size)
		if _, err := io.ReadFull(answers, body); err != nil {
			return
		}
		r.mu.Lock()
		r.waiting[header.Request] <- body
		delete(r.waiting, header.Request)
		r.mu.Unlock()
	}
}

func (r *remote) ask(budget time.Duration) (<-chan []byte, error) {
	r.asking.Lock()
	defer r.asking.Unlock()
	answer := make(chan []byte, 1)
	r.mu.Lock()
	r.waiting[r.asked] = answer
	r.mu.Unlock()
	r.asked++
	return answer, binary.Write(r.requests, binary.NativeEndian, budget)
}

// read is a [readFunc]. The reader cannot be told to give up, so read waits even if its client
// has gone. The scrape thus keeps its slot for as long as the reader works on it.
func (r *remote) read(_ context.Context, budget time.Duration) ([]byte, error) {
	answer, err := r.ask(budget)
	if err != nil {
		return nil, fmt.Errorf("asking the reader: %w", err)
	}
	select {
	case page := <-answer:
		return page, nil
	case <-r.gone:
		return nil, errReaderEnded
	case <-time.After(time.Until(time.Now().Add(budget).Add(answerTime))): // A plain sum could overflow.
		return nil, errors.New("the reader does not answer")
	}
}
