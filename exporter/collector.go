package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmanl/rdmanl/inventory"
)

// The values that a zero field of [Config] stands for.
const (
	DefaultOwnerLimit = 20
	DefaultTimeout    = 9 * time.Second // a little under Prometheus' default scrape timeout
)

// Config adjusts a [Collector]. The zero value collects everything but owners and
// the counters of netdevs.
type Config struct {
	// Inventory says which devices to read, which parts of them, and where sysfs
	// and procfs are. An omitted part has no series. With NetdevCounters, the
	// counters that pass [inventory.IsRoCEHealthCounter] get series. With
	// AllNamespaces, each series of a device also has the labels netns and pod_uid.
	// Unless NetNS is set, the Collector sets Transient.
	Inventory inventory.Config

	// Owners adds the objects, registered bytes and limit on locked memory of each command,
	// container and job. Only processes in the caller's PID namespace can be named.
	//
	// Reading them lists every QP, so collections start readings in the background, for
	// at most a tenth of the time, and yield each device's latest whole one. A collection
	// waits for the first reading, and for later ones only if they are quick.
	Owners bool
	// QPStates adds the number of each owner's QPs in each state, and ranks owners
	// by their QPs in the error state first. It implies Owners.
	QPStates bool
	// OwnerLimit is how many owners of each device get series of their own. The
	// rest share one row. Zero means DefaultOwnerLimit.
	OwnerLimit int

	// Timeout is how long a collection waits before it yields what it has read.
	// A deadline from [Collector.WithContext] replaces it. Zero means
	// DefaultTimeout.
	Timeout time.Duration

	// Logger is told when something starts or stops failing, not at every
	// collection. Nil means no log; the metrics show failures either way.
	Logger *slog.Logger
}

// A Collector is a [prometheus.Collector] that reads the devices afresh at each
// collection. A collection never fails as a whole: rdma_scrape_success,
// rdma_device_scrape_success and rdma_device_unread show what could not be read. It is safe for
// concurrent use. Keep one for the life of the program, because its totals of
// faults start at zero, and rdma_problem compares each collection with those before it.
type Collector struct {
	config          Config
	host            *inventory.Host
	devices, owners *source
	faults          atomic.Pointer[inventory.FaultTally]
	ownerReader     ownerReader
	costly          costlyReader
	judge           judge
}

// NewCollector returns a Collector. A nil config means the defaults, and a
// negative number in it is an error that matches [os.ErrInvalid].
//
// A kernel without RDMA is no error: the Collector reports that, and tries again at
// each collection. Unless [inventory.Config.NetNS] is set, it loads no kernel module,
// and pins none between collections except while a request is stuck in a driver or
// owners are being read in the background; see [Config.Owners].
//
// Only NetNS and [inventory.Config.AllNamespaces] need a privilege. If the caller lacks
// it, the error matches [os.ErrPermission].
func NewCollector(config *Config) (*Collector, error) {
	c := &Collector{config: *cmp.Or(config, &Config{})}
	config = &c.config // The caller's own stays as it is.
	if config.OwnerLimit < 0 || config.Timeout < 0 {
		return nil, fmt.Errorf("exporter: OwnerLimit and Timeout must not be negative: %w", os.ErrInvalid)
	}
	config.OwnerLimit = cmp.Or(config.OwnerLimit, DefaultOwnerLimit)
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.Owners = config.Owners || config.QPStates
	c.costly.omit, c.judge.logger = config.Inventory.Omit, config.Logger
	config.Inventory.Omit |= costlyParts

	var err error
	if c.host, err = openHost(config.Inventory); err != nil {
		return nil, fmt.Errorf("exporter: %w", err)
	}
	c.devices = &source{name: "devices", logger: config.Logger}
	c.owners = &source{name: "owners", logger: config.Logger}
	c.ownerReader.config = config
	c.faults.Store(new(inventory.FaultTally))
	return c, nil
}

// openHost opens a transient Host, unless config names a namespace: that caller may drop
// the privilege to enter it, so its sockets are opened now if the kernel has RDMA.
func openHost(config inventory.Config) (*inventory.Host, error) {
	if config.NetNS != 0 {
		if host, err := inventory.Open(&config); !errors.Is(err, errors.ErrUnsupported) {
			return host, err
		}
	}
	config.Transient = true
	return inventory.Open(&config)
}

// Close releases the Collector. Later collections report failure.
func (c *Collector) Close() error { return c.host.Close() }

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	for _, f := range families {
		ch <- f.layout(c.config.Inventory.AllNamespaces).desc
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	c.collect(context.Background(), sink{ch: ch})
}

// WithContext returns a view of c for one scrape. At ctx's deadline it yields
// what it has read, and marks the other devices as failed. If ctx is
// cancelled, it gives up.
func (c *Collector) WithContext(ctx context.Context) prometheus.Collector {
	return contextCollector{c, ctx}
}

// A contextCollector is what [Collector.WithContext] returns.
type contextCollector struct {
	*Collector
	ctx context.Context
}

func (v contextCollector) Collect(ch chan<- prometheus.Metric) { v.collect(v.ctx, sink{ch: ch}) }

func (c *Collector) collect(ctx context.Context, out sink) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.config.Timeout)
		defer cancel()
	}
	out.withNetNS = c.config.Inventory.AllNamespaces
	// Devices and owners are read concurrently, so that a slow one does not use
	// up the other's time.
	start, waited := time.Now(), make(chan time.Duration, 1)
	if c.config.Owners {
		go func() {
			c.ownerReader.refresh(ctx, c.host)
			waited <- time.Since(start)
		}()
	}
	// Scrapes can overlap, so only a baseline from before this reading is sure to be older.
	earlier := c.judge.baseline.Load()
	snapshot, listErr := c.readDevices(ctx, out)
	var statuses []deviceStatus
	if snapshot != nil {
		statuses = out.snapshot(snapshot, c.faults.Load().Add(snapshot))
	}
	whole := c.costly.addTo(ctx, c.host, snapshot)
	if whole != nil {
		out.functions(whole)
	}
	c.judge.send(ctx, out, earlier, whole, listErr)
	c.devices.report(ctx, out, statuses, listErr, time.Since(start))
	if c.config.Owners {
		took := <-waited
		statuses, err := c.ownerReader.send(out, snapshot, listErr)
		c.owners.report(ctx, out, statuses, err, took)
	}
}
