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
// the heap grows by during a garbage collection.
const reserve = 13 << 20

// tuneMemory sets the garbage collector's memory limit, unless GOMEMLIMIT has set it. The
// exporter's processes get equal shares of a cgroup's limit.
func tuneMemory(logger *slog.Logger, processes uint64) {
	disableHugePages()
	if os.Getenv("GOMEMLIMIT") == "" {
		fitIntoCgroup(logger, processes)
	}
}

func fitIntoCgroup(logger *slog.Logger, processes uint64) {
	switch cgroupLimit, err := memlimit.FromCgroup(); {
	case err == nil:
		limit := goMemoryLimit(cgroupLimit / processes)
		debug.SetMemoryLimit(limit)
		logger.Info("Keeping within the cgroup's memory limit", "bytes", cgroupLimit, "GOMEMLIMIT", limit)
	case !errors.Is(err, memlimit.ErrNoLimit):
		// This is not logged as a warning, because it is normal for a sandbox to hide its cgroup.
		logger.Info("Cannot read the cgroup's memory limit; set GOMEMLIMIT if there is one", "err", err)
	}
}

// goMemoryLimit returns the Go runtime's share of a cgroup's limit: three quarters, or
// less if that would not leave the reserve, but never less than one quarter.
func goMemoryLimit(cgroupLimit uint64) int64 {
	limit := int64(min(cgroupLimit, math.MaxInt64))
	return max(limit-max(reserve, limit/4), limit/4)
}
