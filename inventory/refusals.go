package inventory

import (
	"maps"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// refusals remembers the standard counter files that drivers have refused, because
// each refusal can cost a firmware command and a line in the kernel's log.
//
// get_perf_mad gives the same EINVAL for a counter that the card does not keep and
// for a command that failed. So the pause before a file is read again is the time
// since its refusals began: one that has been refused for 2 minutes is next read 2
// minutes later. A brief failure then hides it briefly, and a lasting one costs little.
type refusals struct {
	mu    sync.Mutex
	ports map[portKey]*portFiles
	swept time.Time
}

const (
	// shortestPause applies to a file that has never been answered.
	shortestPause = 30 * time.Second
	longestPause  = 10 * time.Minute
	// While over mostPorts are known, those that were not read for forgetAfter are taken to be gone.
	mostPorts, forgetAfter = 1024, 2 * time.Hour
)

type portKey struct {
	device identity
	port   uint32
}

type portFiles struct {
	lastRead time.Time
	files    map[string]fileHistory
}

type fileHistory struct {
	everAnswered bool
	// Both are zero unless the last read was refused.
	refusedSince, skipUntil time.Time
}

// toSkip returns the files of a port that should not be read now.
func (r *refusals) toSkip(key portKey, now time.Time) (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if port := r.ports[key]; port != nil {
		for name, file := range port.files {
			if now.Before(file.skipUntil) {
				names = append(names, name)
			}
		}
	}
	return names
}

// record notes what came of reading a port's files. It returns the first name of a
// counter that once gave a value and is now refused, or "".
func (r *refusals) record(key portKey, read sysfs.StandardCounters, now time.Time) (lost string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	port := r.port(key, now)
	for name := range read.Values {
		port.files[name] = fileHistory{everAnswered: true}
	}
	for _, name := range read.Refused {
		file := port.files[name]
		if file.refusedSince.IsZero() {
			file.refusedSince = now
		}
		pause := min(now.Sub(file.refusedSince), longestPause)
		if !file.everAnswered {
			pause = max(pause, shortestPause)
		}
		file.skipUntil = now.Add(pause)
		port.files[name] = file
	}
	for name, file := range port.files {
		failing := file.everAnswered && !file.refusedSince.IsZero()
		if failing && (lost == "" || name < lost) {
			lost = name
		}
	}
	return lost
}

// port returns the entry of a port that is being read, and forgets idle ones.
func (r *refusals) port(key portKey, now time.Time) *portFiles {
	if len(r.ports) > mostPorts && now.Sub(r.swept) > longestPause {
		maps.DeleteFunc(r.ports, func(k portKey, p *portFiles) bool { return k != key && now.Sub(p.lastRead) > forgetAfter })
		r.swept = now
	}
	if r.ports == nil {
		r.ports = make(map[portKey]*portFiles)
	}
	if r.ports[key] == nil {
		r.ports[key] = &portFiles{files: make(map[string]fileHistory)}
	}
	r.ports[key].lastRead = now
	return r.ports[key]
}
