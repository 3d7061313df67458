package inventory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdmanl/rdmanl"
)

// Nothing can interrupt a netlink request or a sysfs read that is stuck in a
// driver. So devices are read on goroutines that the caller can walk away
// from, and a gate lets only one of them at a time into a device: however
// often a hung device is asked, it holds one goroutine for each kind of job.
//
// Visits use the Conn without a context on purpose. A call that returned
// early would open the gate while its request was still in the kernel.

// A job is a kind of visit. Each has its own gates, so that a long list of QPs
// does not delay a snapshot.
type job uint8

const (
	jobList job = iota
	jobSnapshot
	jobFind
	jobState
	jobOwners
	jobGIDs
	jobOptionalCounters
)

type gateKey struct {
	job    job
	device uint32
}

type gate struct {
	inside  chan struct{} // holds a token during a visit
	steps   atomic.Uint64 // rises while visits make progress
	silence atomic.Pointer[silence]
	users   int // guarded by gates.mu
}

// A silence is how long a gate's steps have stood still. The gate keeps it, so
// that it adds up over calls whose deadlines are shorter than the timeout.
type silence struct {
	steps  uint64
	length time.Duration
}

func (g *gate) currentSilence() silence {
	steps := g.steps.Load()
	if s := g.silence.Load(); s != nil && s.steps == steps {
		return *s
	}
	return silence{steps: steps}
}

// gates holds the gates that are in use.
type gates struct {
	mu    sync.Mutex
	byKey map[gateKey]*gate
}

func (gs *gates) get(key gateKey) *gate {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.byKey[key]
	if g == nil {
		g = &gate{inside: make(chan struct{}, 1)}
		if gs.byKey == nil {
			gs.byKey = make(map[gateKey]*gate)
		}
		gs.byKey[key] = g
	}
	g.users++
	return g
}

func (gs *gates) put(key gateKey, g *gate) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if g.users--; g.users == 0 {
		delete(gs.byKey, key)
	}
}

// A visit is one job at one device.
type visit struct {
	gate *gate
	over atomic.Bool // it has an outcome

	// These belong to the round.
	started time.Time
	silence silence
	credit  time.Duration // extends the timeout
}

// step notes progress, and fails once nobody waits for the visit.
func (v *visit) step() error {
	v.gate.steps.Add(1)
	if v.over.Load() {
		return errAbandoned
	}
	return nil
}

type outcome[T any] struct {
	value T
	err   error
	took  time.Duration
}

// A reader reads one device. What it passes to save, and then leaves alone,
// is the outcome's value should it hang later.
type reader[T any] func(v *visit, d rdmanl.Device, save func(T)) (T, error)

const (
	// maxWorkers is how many healthy devices are read at once.
	maxWorkers = 4
	// patrolPeriod is how long a slow device can hold up those behind it.
	patrolPeriod = 25 * time.Millisecond
	// silentPasses allows for the further passes that make a list of objects
	// whole. Each takes as long as the first, and may yield nothing.
	silentPasses = 8
)

// A round visits each of a list of devices.
type round[T any] struct {
	host    *Host
	job     job
	devices []rdmanl.Device
	read    reader[T]
	done    chan struct{} // closed when every visit is over

	mu       sync.Mutex
	visits   []visit
	outcomes []outcome[T]
	next     int // the first visit not yet started
	open     int // visits not yet over
}

// visitAll returns an outcome for each device. It returns as soon as ctx ends,
// with ctx's error for the devices that had not answered.
func visitAll[T any](ctx context.Context, h *Host, j job, devices []rdmanl.Device, read reader[T]) []outcome[T] {
	if len(devices) == 0 {
		return nil
	}
	r := &round[T]{
		host: h, job: j, devices: devices, read: read,
		done:     make(chan struct{}),
		visits:   make([]visit, len(devices)),
		outcomes: make([]outcome[T], len(devices)),
		open:     len(devices),
	}
	if h.ended(ctx) == nil {
		for range min(len(devices), runtime.GOMAXPROCS(0), maxWorkers) {
			go r.work()
		}
	}
	ticker := time.NewTicker(patrolPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-r.done:
			return r.outcomes
		case <-ticker.C:
			r.patrol()
		case <-ctx.Done():
			r.abandon(ctx.Err())
		case <-h.closed:
			r.abandon(errClosed)
		}
	}
}

func visitOne[T any](ctx context.Context, h *Host, j job, d rdmanl.Device, read func(*visit, rdmanl.Device) (T, error)) (T, error) {
	o := visitAll(ctx, h, j, []rdmanl.Device{d}, func(v *visit, d rdmanl.Device, _ func(T)) (T, error) { return read(v, d) })[0]
	return o.value, o.err
}

// work makes visits until all have been started.
func (r *round[T]) work() {
	for {
		r.mu.Lock()
		i := r.next
		if i == len(r.visits) {
			r.mu.Unlock()
			return
		}
		r.next++
		key := gateKey{r.job, r.devices[i].Index}
		v := &r.visits[i]
		v.gate, v.started = r.host.gates.get(key), time.Now()
		v.silence = v.gate.currentSilence()
		r.mu.Unlock()

		err := r.enter(i)
		r.host.gates.put(key, v.gate)
		r.mu.Lock()
		r.finish(i, err)
		r.mu.Unlock()
	}
}

// enter waits at a device's gate and then reads the device.
func (r *round[T]) enter(i int) error {
	v := &r.visits[i]
	g := v.gate
	if g.currentSilence().length >= r.host.config.Timeout {
		return errorOf(os.ErrDeadlineExceeded, "still no answer to an earlier request")
	}
	select {
	case g.inside <- struct{}{}:
	case <-r.done:
		return errAbandoned
	}
	defer func() {
		g.steps.Add(1)
		<-g.inside
	}()
	if err := v.step(); err != nil {
		return err
	}
	save := func(value T) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !v.over.Load() {
			r.outcomes[i].value = value
		}
	}
	value, err := r.read(v, r.devices[i], save)
	save(value)
	return err
}

// finish settles a visit's outcome, unless it is settled. r.mu is held.
func (r *round[T]) finish(i int, err error) {
	v := &r.visits[i]
	if v.over.Swap(true) {
		return
	}
	r.outcomes[i].err = err
	if !v.started.IsZero() {
		r.outcomes[i].took = time.Since(v.started)
	}
	if r.open--; r.open == 0 {
		close(r.done)
	}
}

// patrol adds a worker for each visit that stands still, and gives up on those
// that have for too long. It counts patrols and ignores the clock, so that a
// process that was stopped or starved does not blame its devices.
func (r *round[T]) patrol() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.next {
		v := &r.visits[i]
		if v.over.Load() {
			continue
		}
		steps := v.gate.steps.Load()
		if steps != v.silence.steps {
			v.silence = silence{steps: steps}
			if r.job == jobOwners {
				v.credit += silentPasses * patrolPeriod
			}
			continue
		}
		if r.next < len(r.visits) {
			go r.work()
		}
		v.silence.length += patrolPeriod
		overdue := silence{steps, v.silence.length - v.credit}
		v.gate.silence.Store(&overdue)
		if overdue.length >= r.host.config.Timeout {
			r.finish(i, errorOf(os.ErrDeadlineExceeded, "no answer in %v", v.silence.length))
		}
	}
}

// abandon ends every open visit with err.
func (r *round[T]) abandon(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next = len(r.visits)
	for i := range r.visits {
		r.finish(i, err)
	}
}

// visitPort runs read for a port of the named device.
func visitPort[T any](ctx context.Context, h *Host, j job, name string, port uint32, read func(*visit, rdmanl.Device) (T, error)) (T, error) {
	d, err := h.lookup(ctx, name)
	if err == nil {
		err = checkPort(d, port)
	}
	if err != nil {
		var none T
		return none, err
	}
	value, err := visitOne(ctx, h, j, d, read)
	if err != nil {
		err = fmt.Errorf("inventory: %s port %d: %w", printable(name), port, err)
	}
	return value, err
}

// explain returns errGone if the device is no longer there, and otherwise
// err. The requests of a dying device fail in many ways, and its files just
// go missing. The result matches [os.ErrNotExist] only if the device is gone.
func (h *Host) explain(d rdmanl.Device, err error) error {
	if errors.Is(err, errAbandoned) {
		return err
	}
	if _, probe := h.kernel.Device(rdmanl.DeviceReq{DevIndex: d.Index}); errors.Is(probe, os.ErrNotExist) {
		return errGone
	}
	if errors.Is(err, os.ErrNotExist) {
		return errors.New(err.Error()) // a driver's ENOENT
	}
	return err
}
