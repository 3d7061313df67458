package main

import (
	"context"
	"flag"
	"time"
)

// intervalFlags defines the flags of a command that calls everyInterval.
func intervalFlags(fs *flag.FlagSet, o *options) {
	durationFlag(fs, &o.interval, "interval", time.Second, "measure over `DURATION`")
	fs.UintVar(&o.count, "count", 0, "stop after `N` intervals (default: when interrupted)")
}

// everyInterval calls frame at the end of each interval, until it fails, ctx ends or -count is reached.
func (in *invocation) everyInterval(ctx context.Context, frame func() error) error {
	ticker := time.NewTicker(in.interval)
	defer ticker.Stop()
	for n := uint(0); in.count == 0 || n < in.count; n++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		if err := frame(); err != nil {
			return err
		}
	}
	return nil
}
