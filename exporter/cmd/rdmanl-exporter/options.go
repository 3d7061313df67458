package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strconv"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"
	promslogflag "github.com/prometheus/common/promslog/flag"
	"github.com/prometheus/common/version"
	"github.com/prometheus/exporter-toolkit/web"
	"github.com/prometheus/exporter-toolkit/web/kingpinflag"

	"github.com/rdmanl/rdmanl/exporter"
	"github.com/rdmanl/rdmanl/inventory"
)

const (
	defaultAddress = "127.0.0.1:10879"
	// defaultServerID is in a range that systemd and the distributions give to no user. As the
	// user nobody, the server could trace the many other processes that run as nobody.
	defaultServerID = 60879
)

// options are what the command line says.
type options struct {
	collector        exporter.Config
	include, exclude []string
	standardCounters bool
	qpCounters       bool
	resources        bool

	web           *web.FlagConfig
	metricsPath   string
	maxRequests   int
	serverID      int
	noSelfMetrics bool

	log promslog.Config
}

func (o *options) flags() *kingpin.Application {
	app := kingpin.New(programName, "Serves this host's RDMA devices as Prometheus metrics.")
	app.Version(version.Print(programName)).UsageWriter(stdoutOrExit{}).HelpFlag.Short('h')
	c := &o.collector

	app.Flag("device.include", "Read only devices whose whole name matches this regular expression. Repeatable.").
		PlaceHolder("REGEXP").StringsVar(&o.include)
	app.Flag("device.exclude", "Never touch devices whose whole name matches this regular expression. Repeatable.").
		PlaceHolder("REGEXP").StringsVar(&o.exclude)
	positiveFlag(app, "device.timeout", "How long a device may take over one answer before it counts as hung.",
		&c.Inventory.Timeout, 5*time.Second, time.ParseDuration)
	app.Flag("netns.all", "Read the devices of every network namespace, and add the labels netns and pod_uid. "+
		"Needs CAP_SYS_ADMIN, CAP_SYS_PTRACE and the host's PID namespace (default: off).").BoolVar(&c.Inventory.AllNamespaces)
	app.Flag("path.sysfs", "Where sysfs is mounted. Not used with --netns.all.").PlaceHolder("/sys").StringVar(&c.Inventory.SysRoot)
	app.Flag("path.procfs", "Where procfs is mounted.").PlaceHolder("/proc").StringVar(&c.Inventory.ProcRoot)

	app.Flag("collector.owners", "Report QPs, MRs, contexts, CM IDs and memory per command, container and job (default: off).").BoolVar(&c.Owners)
	app.Flag("collector.qp-states", "Count each owner's QPs by state, which asks the driver about every QP. Implies --collector.owners (default: off).").BoolVar(&c.QPStates)
	positiveFlag(app, "collector.owners.limit", "How many owners of each device get series of their own. The rest share one row.",
		&c.OwnerLimit, exporter.DefaultOwnerLimit, strconv.Atoi)
	app.Flag("collector.standard-counters", "Read the InfiniBand port counters from sysfs (default: on).").
		Default("true").BoolVar(&o.standardCounters)
	app.Flag("collector.qp-counters", "Report the counter sets that QPs are bound to (default: on).").
		Default("true").BoolVar(&o.qpCounters)
	app.Flag("collector.resources", "Report how many QPs, MRs and other objects each device has. "+
		"While the kernel counts them, no program can make or destroy one. --collector.owners has them counted too (default: on).").Default("true").BoolVar(&o.resources)
	app.Flag("collector.netdev-counters", "Report the ethtool counters of each RoCE port's interface: pauses, discards, ECN and FEC. On hardware, several firmware commands a port (default: off).").
		BoolVar(&c.Inventory.NetdevCounters)
	positiveFlag(app, "collector.timeout", "Time limit for a scrape whose client states none. Prometheus states its own.",
		&c.Timeout, exporter.DefaultTimeout, time.ParseDuration)

	o.web = kingpinflag.AddFlags(app, defaultAddress)
	app.Flag("web.telemetry-path", "Path of the metrics.").Default("/metrics").StringVar(&o.metricsPath)
	positiveFlag(app, "web.max-requests", "How many scrapes may read devices at once. Further ones get status 503.",
		&o.maxRequests, 4, strconv.Atoi)
	positiveFlag(app, "web.user-id", "With --netns.all, the user and group ID that serves HTTP if the exporter is started as root.",
		&o.serverID, defaultServerID, parseID)
	app.Flag("web.disable-exporter-metrics", "Leave out the metrics of the exporter itself (go_*, process_*, promhttp_*, reader_process_*).").BoolVar(&o.noSelfMetrics)
	promslogflag.AddFlags(app, &o.log)
	return app
}

// processes returns how many processes the exporter consists of.
func (o *options) processes() uint64 {
	if o.collector.Inventory.AllNamespaces {
		return 2
	}
	return 1
}

// parseID refuses a number that the kernel would cut to 32 bits.
func parseID(text string) (int, error) {
	id, err := strconv.ParseInt(text, 10, 32)
	return int(id), err
}

// positiveFlag declares a number or a timeout. kingpin's own numeric flags overflow
// silently, and their errors do not name the flag.
func positiveFlag[T int | time.Duration](app *kingpin.Application, name, help string, target *T, preset T, parse func(string) (T, error)) {
	text := app.Flag(name, help).Default(fmt.Sprint(preset)).String()
	app.Action(func(*kingpin.ParseContext) (err error) {
		if *target, err = parse(*text); err != nil || *target <= 0 {
			return fmt.Errorf("--%s is %q; want a positive value such as %v", name, *text, preset)
		}
		return nil
	})
}

// stdoutOrExit writes to standard output, and exits with status 1 if that fails.
// kingpin would panic for --help, and report success for --version.
type stdoutOrExit struct{}

func (stdoutOrExit) Write(p []byte) (int, error) {
	if _, err := os.Stdout.Write(p); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", programName, err)
		os.Exit(1)
	}
	return len(p), nil
}

func parseOptions(args []string) (*options, error) {
	o := new(options)
	if _, err := o.flags().Parse(args); err != nil {
		return nil, err
	}
	c := &o.collector
	if !path.IsAbs(o.metricsPath) {
		return nil, errors.New("--web.telemetry-path must start with /")
	}

	included, err := compilePatterns(o.include)
	if err != nil {
		return nil, fmt.Errorf("--device.include: %w", err)
	}
	excluded, err := compilePatterns(o.exclude)
	if err != nil {
		return nil, fmt.Errorf("--device.exclude: %w", err)
	}
	c.Inventory.Filter = func(name string) bool {
		label := exporter.LabelValue(name)
		return (len(included) == 0 || included.match(label)) && !excluded.match(label)
	}
	if !o.standardCounters {
		c.Inventory.Omit |= inventory.PartStandardCounters
	}
	if !o.qpCounters {
		c.Inventory.Omit |= inventory.PartQPCounters
	}
	if !o.resources {
		c.Inventory.Omit |= inventory.PartResources
	}
	return o, nil
}

// patterns match whole names, as in PromQL: mlx5_1 does not match mlx5_10.
type patterns []*regexp.Regexp

// compilePatterns ignores an empty pattern, which is what a flag gets from an
// unset shell variable.
func compilePatterns(texts []string) (patterns, error) {
	var ps patterns
	for _, text := range texts {
		if text == "" {
			continue
		}
		p, err := regexp.Compile(text)
		if err != nil {
			return nil, err
		}
		p.Longest()
		ps = append(ps, p)
	}
	return ps, nil
}

func (ps patterns) match(name string) bool {
	for _, p := range ps {
		if p.FindString(name) == name {
			return true
		}
	}
	return false
}
