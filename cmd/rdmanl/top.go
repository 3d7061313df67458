package main

import (
	"context"
	"flag"
	"slices"
	"time"

	"github.com/rdmanl/rdmanl/inventory"
)

var topCommand = &command{
	name: "top", args: deviceArgs, run: (*invocation).top, endless: true,
	summary: "which processes move data, and which are stuck",
	details: "Prints each process that has QPs at every interval: how many of them sent or\n" +
		"received (MOVING), how many are in an error state, and the process's state.\n" +
		"Stopped processes come first, then those with errors, then those that moved\n" +
		"nothing. On a terminal it redraws in place.\n\n" +
		"A count that may be too low is shown as 5+, or as ? if none was seen.\n" +
		"On hardware, each QP costs a firmware command at every interval.",
	flags: func(fs *flag.FlagSet, o *options) {
		intervalFlags(fs, o)
		jobFlag(fs, o)
	},
}

// A topFrame is what all owners did in one interval. It is the JSON of `top`.
type topFrame struct {
	Time      time.Time            `json:"time"`
	Seconds   float64              `json:"interval_seconds"`
	Processes []inventory.Progress `json:"processes"`
	// Errors says what could not be read at the end of the interval, and Notes what -job left out.
	Errors []string `json:"errors,omitzero"`
	Notes  []string `json:"notes,omitzero"`

	devices int
}

func (in *invocation) top(ctx context.Context) error {
	next, err := in.topFrames(ctx)
	if err != nil {
		return err
	}
	screen := newScreen(in.stdout)
	return in.everyInterval(ctx, func() error {
		switch frame, err := next(); {
		case err != nil:
			return err
		case in.json:
			return writeJSON(in.stdout, frame, "")
		case screen != nil:
			return screen.draw(frame.lines())
		default:
			return writeLines(in.stdout, append(frame.lines(), "")...)
		}
	})
}

// topFrames takes a first reading. Each call of next takes another, and compares it with the last.
func (in *invocation) topFrames(ctx context.Context) (next func() (topFrame, error), _ error) {
	before, err := in.readQPs(ctx)
	if before == nil {
		return nil, err
	}
	var tracker inventory.ProgressTracker
	tracker.Add(before)
	return func() (topFrame, error) {
		after, listErr := in.readQPs(ctx)
		if after == nil {
			return topFrame{}, listErr
		}
		frame := newTopFrame(tracker.Add(after), after, listErr, in.qpFilter.job)
		frame.Seconds = after.Time.Sub(before.Time).Seconds()
		before = after
		return frame, nil
	}, nil
}

// readQPs reads the QPs of the devices and ports that the arguments stand for.
func (in *invocation) readQPs(ctx context.Context) (*inventory.QPReading, error) {
	r, err := in.host.ReadQPs(ctx)
	if r == nil || in.chosen == nil {
		return r, err
	}
	r.Devices = slices.DeleteFunc(r.Devices, func(d inventory.DeviceQPs) bool { return in.excludes(d.Index) })
	for i, d := range r.Devices {
		if ports := in.chosenPorts(d.Name, d.Index); ports != nil {
			r.Devices[i].QPs = slices.DeleteFunc(d.QPs, func(qp inventory.QP) bool { return !slices.Contains(ports, qp.Port) })
		}
	}
	return r, err
}

func newTopFrame(progress []inventory.Progress, after *inventory.QPReading, listErr error, job string) topFrame {
	f := topFrame{Time: after.Time, Processes: []inventory.Progress{}, devices: len(after.Devices)}
	jobs := jobFilter{id: job}
	for _, p := range progress {
		if jobs.keeps(p.QPOwner) {
			f.Processes = append(f.Processes, p)
		}
	}
	slices.SortStableFunc(f.Processes, mostStuckFirst)
	f.Notes = jobs.notes()
	if listErr != nil {
		f.Errors = []string{listErr.Error()}
	}
	for _, d := range after.Devices {
		if d.Err != nil {
			f.Errors = append(f.Errors, d.Err.Error())
		}
	}
	return f
}
