package sysfs

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// StandardCounters is what came of reading a port's counters folder.
type StandardCounters struct {
	// Values is nil if no counter was read.
	Values map[string]uint64
	// Refused names the files for which the driver gave no value.
	Refused []string
}

// StandardCounters reads the files in ports/N/counters, except those in skip. Each
// can be a firmware command, so it calls step before each and stops if that fails.
// With an error it returns the counters that it could read.
func (d *Device) StandardCounters(port uint32, skip []string, step func() error) (c StandardCounters, _ error) {
	files, err := d.dir.open(portPath(port, "counters"))
	if files == nil {
		return c, err
	}
	defer files.close()
	names, err := files.names()
	var invalid []string // the files that gave EINVAL
	for _, name := range names {
		if slices.Contains(skip, name) {
			continue
		}
		if stop := step(); stop != nil {
			return c, cmp.Or(err, stop)
		}
		switch value, found, failure := readCounter(files, name); {
		case errors.Is(failure, syscall.EINVAL):
			invalid = append(invalid, name)
		case failure != nil:
			err = cmp.Or(err, failure)
		case !found:
			c.Refused = append(c.Refused, name)
		default:
			if c.Values == nil {
				c.Values = make(map[string]uint64, len(names))
			}
			c.Values[name] = value
		}
	}
	for _, name := range invalid {
		if queryWasAnswered(name, c.Values) {
			err = cmp.Or(err, files.failure("read", name, syscall.EINVAL))
		} else {
			c.Refused = append(c.Refused, name)
		}
	}
	slices.Sort(c.Refused)
	return c, err
}

// readCounter takes the text that older kernels show for a driver without standard
// counters as absence.
func readCounter(files *dir, name string) (value uint64, found bool, _ error) {
	text, err := files.text(name)
	if text == "" || text == "N/A (no PMA)" {
		return 0, false, err
	}
	if value, err = strconv.ParseUint(text, 10, 64); err != nil {
		return 0, false, files.malformed(name, text)
	}
	return value, true, nil
}

// PortCounters reads ports/N/hw_counters, or returns nil if there are none. The
// kernel leaves optional counters out of that folder.
func (d *Device) PortCounters(port uint32, step func() error) (map[string]uint64, error) {
	return d.hardwareCounters(portPath(port, "hw_counters"), step)
}

// DeviceCounters reads hw_counters, or returns nil if there are none.
//
// The caller must know that d is not the copy that the kernel makes of a shared
// device for another network namespace. Until rdma_init_coredev began to hide the
// folder there, hw_stat_device_show took the copy for the device, and crashed.
func (d *Device) DeviceCounters(step func() error) (map[string]uint64, error) {
	return d.hardwareCounters("hw_counters", step)
}

// HasDeviceCounters reports whether there is a folder for DeviceCounters to read.
func (d *Device) HasDeviceCounters() (bool, error) { return d.dir.exists("hw_counters") }

// HasPortCounters reports whether a port has either folder of counters. setup_port
// gives neither to another namespace's copy of a device.
func (d *Device) HasPortCounters(port uint32) (bool, error) {
	if found, err := d.dir.exists(portPath(port, "counters")); found || err != nil {
		return found, err
	}
	return d.dir.exists(portPath(port, "hw_counters"))
}

// ShowsNetdev reports whether a netdev of the device's card is in the network
// namespace of this sysfs.
func (d *Device) ShowsNetdev(name string) (bool, error) { return d.dir.exists("device/net/" + name) }

// hardwareCounters returns all of a folder's counters or none, because a sum of
// faults means something else without the counters that it includes.
func (d *Device) hardwareCounters(path string, step func() error) (map[string]uint64, error) {
	files, err := d.dir.open(path)
	if files == nil {
		return nil, err
	}
	defer files.close()
	names, err := files.names()
	// lifespan is a setting: for how many milliseconds the kernel reuses the values.
	names = slices.DeleteFunc(names, func(name string) bool { return name == "lifespan" })
	if len(names) == 0 || err != nil {
		return nil, err
	}
	// update_hw_stats reuses the values only after the driver has given them all, which mlx5
	// does only for its first counter. Otherwise each file is a command, at another instant.
	if i := slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, "rx_write_requests") }); i > 0 {
		names[0], names[i] = names[i], names[0]
	}
	values := make(map[string]uint64, len(names))
	for _, name := range names {
		if err := step(); err != nil {
			return nil, err
		}
		value, found, err := files.number(name, 64)
		if !found {
			return nil, cmp.Or(err, files.malformed(name, ""))
		}
		values[name] = value
	}
	return values, nil
}
