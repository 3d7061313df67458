package inventory

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/sysfs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// describe reads the given parts of the listed devices.
func (h *Host) describe(ctx context.Context, kind readKind, listed []locate.Device, parts Part) []Device {
	s := Snapshot{Parts: parts}
	h.fill(ctx, kind, listed, &s)
	return s.Devices
}

// fill adds the listed devices to a snapshot that has its Time and Parts.
func (h *Host) fill(ctx context.Context, kind readKind, listed []locate.Device, s *Snapshot) {
	start, parts := s.Time, s.Parts&^hostParts
	shared := new(sharedReads)
	results := readDevices(ctx, h, kind, listed, func(step stepFunc, d locate.Device, save func(progress)) (progress, error) {
		r := deviceReader{host: h, conn: d.Sockets.Conn, step: step, listed: d, parts: parts, shared: shared, start: start, key: readKey{kind: kind, id: d.Index}}
		return r.read(save)
	})
	s.Devices = make([]Device, len(listed))
	for i, result := range results {
		p := result.value
		if p.device.Name == "" {
			p.device = newDevice(listed[i])
		}
		p.moveToUplink(h, listed[i])
		p.addTraffic(listed[i])
		d, missing := p.device, parts&^p.done
		if errors.Is(result.Err, os.ErrNotExist) {
			// The files of a dying device go missing without an error.
			d.Unread, missing = nil, parts
		}
		for _, row := range partTable {
			if missing&row.part != 0 {
				d.Unread = append(slices.Clip(d.Unread), Unread{row.part, nil, kindOfError(result.Err), result.Err})
			}
		}
		d.Duration, d.Err = result.Duration, deviceError(listed[i], result.Err)
		s.Devices[i], s.CounterTimes = d, append(s.CounterTimes, p.times...)
	}
}

// sharedReads holds what the devices of one call have in common, so that it is read once.
type sharedReads struct {
	hops      onceEach[string, PCIeHop] // by address
	pfNetdevs onceEach[pfInNetNS, string]
}

// A onceEach is a [sync.OnceValues] for each key, so a read that hangs holds up only its own key.
type onceEach[K comparable, V any] struct{ reads sync.Map }

func (o *onceEach[K, V]) get(key K, read func() (V, error)) (V, error) {
	once, _ := o.reads.LoadOrStore(key, sync.OnceValues(read))
	return once.(func() (V, error))()
}

// progress is what has been read of a device.
type progress struct {
	device Device
	done   Part // the parts that have been tried
	times  []CounterTime
	// hasStandard is true if a port has standard counters, even refused ones.
	hasStandard bool
}

// A deviceReader fills in one Device. It goes on after a failure, since the
// next part may well be readable.
type deviceReader struct {
	host   *Host
	conn   platform.Conn
	step   stepFunc
	listed locate.Device
	parts  Part
	shared *sharedReads
	start  time.Time // of the snapshot
	key    readKey   // that it has in the watchdog

	progress
	worst   error                     // of the failures so far
	netdevs map[uint32]netdev.Details // by the port's number
	// sysfs is opened by the first call of dir.
	sysfs    locate.SysfsEntry
	sysfsErr error
}

// read runs the rows of partTable, and then checks that the device is still there. If a
// part hangs, the device keeps those before it.
func (r *deviceReader) read(save func(progress)) (saved progress, _ error) {
	defer func() { r.sysfs.Dir.Close() }()
	r.device = newDeviceWithPorts(r.listed)
	rows := partTable
	if isSwitchdev(r.listed.Device) {
		rows = switchdevRows(rows)
	}
	for _, row := range rows {
		if r.parts&row.part == 0 {
			continue
		}
		if before := r.key; row.stage != before.stage {
			r.key.stage = row.stage
			if err := r.host.watchdog.Switch(before, r.key); err != nil {
				return saved, err
			}
		}
		r.readPart(row)
		if err := r.step(); err != nil {
			return saved, err
		}
		saved = r.progress
		saved.device.Ports = slices.Clone(saved.device.Ports)
		save(saved)
	}
	// Netlink reports a missing device itself. Only sysfs goes silent.
	if r.listed.Sysfs != nil || r.worst != nil {
		r.worst = checkGone(r.listed, r.worst)
	}
	return r.progress, cmp.Or(platform.ReplayOf(r.host.locator.System).Recorded(r.listed.Index, 0, nil), r.worst)
}

func (r *deviceReader) readPart(row partRow) {
	r.done |= row.part
	if row.ofDevice != nil {
		r.note(row, nil, row.ofDevice(r))
		return
	}
	for i := 0; i < len(r.device.Ports) && r.step() == nil; i++ {
		port := &r.device.Ports[i]
		number := port.Number
		if needed := r.device.UnreadOf(row.needs, number); needed != nil && needed.Kind != UnreadHidden {
			r.note(row, &number, needed.Err)
		} else {
			r.note(row, &number, row.ofPort(r, port))
		}
	}
}

// note lists a part as unread, unless err is nil.
func (r *deviceReader) note(row partRow, port *uint32, err error) {
	if err = cmp.Or(platform.ReplayOf(r.host.locator.System).Recorded(r.listed.Index, uint(row.part), port), err); err == nil {
		return
	}
	if !errors.Is(err, errs.ErrHidden) {
		r.worst = errs.Worse(r.worst, err)
	}
	err = errs.AsFailure(err)
	r.device.Unread = append(r.device.Unread, Unread{row.part, port, kindOfError(err), err})
}

// dir returns the device's directory in sysfs, or else an error.
func (r *deviceReader) dir() (*sysfs.Device, error) {
	if r.sysfs.Dir == nil && r.sysfsErr == nil {
		r.sysfs, r.sysfsErr = r.host.openSysfs(r.step, r.listed, r.parts&PartNodes != 0)
	}
	return r.sysfs.Dir, r.sysfsErr
}

// openSysfs returns either an entry that has a directory, which the caller must close, or an error.
func (h *Host) openSysfs(step stepFunc, d locate.Device, withNodes bool) (entry locate.SysfsEntry, err error) {
	if d.Sysfs != nil {
		if entry, err = d.Sysfs.Open(step, d.Device, withNodes); entry.Dir != nil || err != nil {
			return entry, err
		}
	}
	if !sysfs.CanShow(d.Name) {
		return entry, errs.New(errs.ErrHidden, "no path in sysfs leads to a device of this name; rename it")
	}
	return entry, errs.New(errs.ErrHidden, "%s does not show the RDMA devices; mount sysfs there, or give its path", errs.Printable(h.config.SysRoot))
}

// noteTime records that a set of counters has just been read, if it has any.
func (r *deviceReader) noteTime(values map[string]uint64, port *Port, standard bool) {
	if values == nil {
		return
	}
	t := CounterTime{DeviceIndex: r.listed.Index, Standard: standard, After: time.Since(r.start)}
	if port != nil {
		number := port.Number
		t.Port = &number
	}
	r.times = append(r.times, t)
}
