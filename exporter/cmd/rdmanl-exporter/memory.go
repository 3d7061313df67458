package main

import (
	"errors"
	"log/slog"
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// reserve is room for the memory that counts against a cgroup but that Go's memory limit does
// not bound: the 5 MB of the executable that scrapes touch, the kernel's memory, and what
// the heap gains during a collection.
const reserve = 13 << 20

// tuneGC sets what the user has not set with GOGC and GOMEMLIMIT.
func tuneGC(logger *slog.Logger) {
	// The heap is small, so at the default GOGC one scrape of many devices runs
	// the garbage collector several times. A higher value trades memory for that.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(250)
	}
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	switch cgroup, err := memlimit.FromCgroup(); {
	case err == nil:
		disableHugePages()
		debug.SetMemoryLimit(goMemoryLimit(cgroup))
		logger.Info("Keeping within the cgroup's memory limit", "bytes", cgroup, "GOMEMLIMIT", goMemoryLimit(cgroup))
	case !errors.Is(err, memlimit.ErrNoLimit):
		// This is no warning, since a sandbox need not show its cgroup.
		logger.Info("Cannot read the cgroup's memory limit; set GOMEMLIMIT if there is one", "err", err)
	}
}

// goMemoryLimit returns the Go runtime's share of a cgroup's limit. It is between one and
// three quarters.
func goMemoryLimit(cgroup uint64) int64 {
	limit := int64(min(cgroup, math.MaxInt64))
	return max(limit-max(reserve, limit/4), limit/4)
}
