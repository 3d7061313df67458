package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/saved"
	"github.com/rdmanl/rdmanl/inventory"
)

var checkCommand = &command{
	name: "check", args: deviceArgs, verdict: (*invocation).check,
	summary: "whether the host is fit for a job",
	details: "Compares the host's cards with each other, and with -state also with their past.\n" +
		"Prints a line for each problem, worst first, or one that says what it checked.\n" +
		"With DEVICE it judges only those, and uses the others for comparison.\n" +
		"A FILE for -from or -like is the output of 'rdmanl show -json', of at most\n" +
		"64 MiB, or - for standard input.\n\n" +
		"Exit status: 0 if no problem is critical, 1 if one is, 2 for wrong usage or a\n" +
		"bad file, and 3 if something that the verdict needs is hidden from here.",
	flags: checkFlags,
}

type checkOptions struct {
	// expect lacks Like and Only, which come from likePath and the arguments.
	expect                        health.Expect
	fromPath, likePath, statePath string
}

func checkFlags(fs *flag.FlagSet, o *options) {
	fs.BoolVar(&o.expect.Strict, "strict", false, "make every warning critical")
	fs.Func("ports", "expect at least `N` active ports", func(text string) (err error) {
		if o.expect.Ports, err = strconv.Atoi(text); err != nil || o.expect.Ports < 0 {
			return errors.New("want a number of ports, such as 8")
		}
		return nil
	})
	fs.Func("rate", "expect those ports, or else all active ones, at `GBPS` or more", func(text string) error {
		gbps, err := strconv.ParseFloat(text, 64)
		if inRange := gbps >= 0 && gbps < 1e6; err != nil || !inRange {
			return errors.New("want a rate in Gb/s without its unit, such as 400 or 2.5")
		}
		o.expect.Rate = uint64(math.Round(gbps * 1e9))
		return nil
	})
	fs.Func("exclude", "leave out `DEVICE`; repeat it, or use commas", func(text string) error {
		for query := range strings.SplitSeq(text, ",") {
			if query = strings.TrimSpace(query); query != "" {
				o.expect.Exclude = append(o.expect.Exclude, query)
			}
		}
		return nil
	})
	pathFlag(fs, &o.likePath, "like", "expect the cards and links of the good host saved in `FILE`")
	pathFlag(fs, &o.fromPath, "from", "judge the host saved in `FILE`, and not this one")
	pathFlag(fs, &o.statePath, "state", "keep a snapshot in `FILE`, to see flaps and rising errors")
}

// pathFlag refuses an empty path, so that a script's unset variable does not turn the flag off.
func pathFlag(fs *flag.FlagSet, target *string, name, usage string) {
	fs.Func(name, usage, func(path string) error {
		if *target = path; path == "" {
			return errors.New("want a file's name")
		}
		return nil
	})
}

// The check ends within a second of -timeout. These say how far into that second each step
// may go on.
const (
	readGrace   = 400 * time.Millisecond // reading files and devices
	saveGrace   = 650 * time.Millisecond // writing the state
	answerGrace = 800 * time.Millisecond // hearing from the child
	reapTime    = 100 * time.Millisecond // and then, at most, waiting for it to end
)

// graced returns a context that ends a grace after the time limit.
func graced(ctx context.Context, limit time.Time, grace time.Duration) (context.Context, context.CancelFunc) {
	return context.WithDeadlineCause(ctx, limit.Add(grace), errTimeout)
}

var errTimeout = errors.New("not done within -timeout")

// within returns when f does or ctx ends, since nothing interrupts a read of a pipe, of a dead
// file server or of a driver.
func within[T any](ctx context.Context, f func() (T, error)) (T, error) {
	var value, zero T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = f()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, context.Cause(ctx)
	}
}

// check gathers what package health judges, and presents its report.
func (in *invocation) check(ctx context.Context) int {
	limit := time.Now().Add(in.config.Timeout)
	from, like, err := in.readSavedHosts(ctx, limit)
	if err != nil {
		in.warn(err.Error())
		return exitUsage
	}
	var result outcome
	if from == nil {
		result = in.checkLive(ctx, limit, like)
	} else {
		result = in.judge(ctx, limit, like, func(context.Context) (reading, error) {
			return reading{from, in.devices, in.expect.Exclude}, nil
		})
	}
	_ = write(in.stderr, result.Stderr) // There is nowhere else to report a failure.
	if err := write(in.stdout, result.Stdout); err != nil {
		in.printError(err)
		return cmp.Or(result.Status, exitUnknown)
	}
	return result.Status
}

// judge checks the host that read returns, and keeps its state.
func (o *options) judge(ctx context.Context, limit time.Time, like *inventory.Snapshot, read func(context.Context) (reading, error)) outcome {
	readCtx, cancel := graced(ctx, limit, readGrace)
	defer cancel()
	// The state is read before the host, so it is the earlier of the two even if runs overlap.
	earlier, stateErr := o.loadState(readCtx)
	if errors.Is(stateErr, errBadStatePath) {
		return outcome{Status: exitUsage, Stderr: notes(stateErr)}
	}
	now, err := read(readCtx)
	if err != nil {
		return o.present(health.Failure(err))
	}
	expect := o.expect
	expect.Like, expect.Only, expect.Exclude = like, now.only, now.exclude
	report := health.Check(now.snapshot, earlier, &expect)

	var damage error
	if errors.Is(stateErr, errDamagedState) {
		damage, stateErr = stateErr, nil
	}
	if stateErr == nil {
		saveCtx, cancel := graced(ctx, limit, saveGrace)
		defer cancel()
		stateErr = o.saveState(saveCtx, report.Baseline)
	}
	if stateErr != nil {
		// Without its state, no run would notice that a card has gone.
		report.Unchecked = append(report.Unchecked, health.Unchecked{Kind: health.DeviceMissing, Severity: health.Critical, Reason: health.Hidden, Message: stateErr.Error()})
	}
	return o.present(report, damage, stateErr)
}

// readSavedHosts returns the snapshots of -from and -like. Each is nil without its flag.
func (in *invocation) readSavedHosts(ctx context.Context, limit time.Time) (from, like *inventory.Snapshot, err error) {
	ctx, cancel := graced(ctx, limit, readGrace)
	defer cancel()
	switch c := in.config; {
	case in.fromPath != "" && (in.netnsPath != "" || c.AllNamespaces):
		return nil, nil, errors.New("-from reads no namespace, so it excludes -netns; to leave devices out, name the others or use -exclude")
	case in.fromPath != "" && slices.ContainsFunc(in.devices, func(query string) bool { return net.ParseIP(query) != nil }):
		return nil, nil, errors.New("a saved snapshot has no IP addresses; name the device or its netdev")
	case in.fromPath == "-" && in.likePath == "-":
		return nil, nil, errors.New("only one of -from and -like can be standard input")
	}
	if from, err = readSaved(ctx, "-from", in.fromPath); err == nil {
		like, err = readSaved(ctx, "-like", in.likePath)
	}
	return from, like, err
}

func readSaved(ctx context.Context, flagName, path string) (*inventory.Snapshot, error) {
	if path == "" {
		return nil, nil
	}
	snapshot, err := within(ctx, func() (*inventory.Snapshot, error) {
		if path == "-" {
			return saved.Read(os.Stdin)
		}
		return saved.Open(path)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot use the file of %s: %w", flagName, err)
	}
	return snapshot, nil
}
