//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/kernel"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/vm"
)

const defaultTimeout = 15 * time.Minute

var defaultModules = []string{"rdma_rxe", "ib_uverbs", "rdma_ucm", "ib_umad", "dummy", "veth", "macvlan", "sch_netem"}

// options are what the command line says.
type options struct {
	kernel, moduleDir string
	load              []string // nil means defaultModules
	alsoLoad          []string
	siw, cards        bool
	moduleSources     []string
	prepare, refresh  bool

	accel          vm.Accel
	cpus, memoryMB int
	parallelCPUs   bool
	qemuArgs       []string
	timeout        time.Duration
	verbose        bool
	failOnWarning  bool

	with, env, out []string
	root           string
	args           []string

	version bool
}

func (o *options) flags() *flag.FlagSet {
	f := flag.NewFlagSet("rdmavm", flag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.StringVar(&o.kernel, "kernel", "latest", "the `kernel`: "+kernel.StockNames+" or an image file; latest-16k has 16 KiB pages, and is only for arm64")
	f.StringVar(&o.moduleDir, "modules", "", "the modules of an image file: a `directory` like /lib/modules/RELEASE")
	f.Func("load", "load these `modules`, or none, in place of "+strings.Join(defaultModules, ",")+"; repeatable", appendEach(&o.load))
	f.Func("also-load", "load these `modules` as well; repeatable", appendEach(&o.alsoLoad))
	f.BoolVar(&o.siw, "siw", false, "build and load siw, the soft iWARP driver")
	f.BoolVar(&o.cards, "cards", false, "build and load the imitated cards of rdmatest.NewCard; amd64, and kernel 6.12 or latest")
	f.Func("module", "build and load the module whose source is in `directory`; repeatable", appendOne(&o.moduleSources))
	f.BoolVar(&o.prepare, "prepare", false, "fill the cache and print the kernel's files; takes no PROGRAM")
	f.BoolVar(&o.refresh, "refresh", false, "look for a newer release of the kernel; needs no PROGRAM")
	f.TextVar(&o.accel, "accel", vm.Auto, "the `accelerator`: kvm, tcg (emulation) or auto")
	f.IntVar(&o.cpus, "cpus", 2, "the `number` of CPUs, from 1 to 255")
	f.BoolVar(&o.parallelCPUs, "parallel-cpus", false, "give each emulated CPU a host thread: faster, but QEMU 7.2 can then crash the guest")
	f.IntVar(&o.memoryMB, "memory", 2048, "the guest's memory in `MB`, 256 or more; its files count against it")
	f.Func("qemu", "give QEMU these further `arguments`, which are split at spaces; repeatable", func(text string) error {
		o.qemuArgs = append(o.qemuArgs, strings.Fields(text)...)
		return nil
	})
	f.DurationVar(&o.timeout, "timeout", defaultTimeout, "stop the program after this `duration`; 0 is never; the default grows to a minute past go test -timeout")
	f.BoolVar(&o.verbose, "v", false, "show the kernel's messages on standard error")
	f.BoolVar(&o.failOnWarning, "fail-on-warning", false, "fail if the kernel logs a WARNING, a BUG or a hung task, which is printed in any case")
	f.StringVar(&o.root, "root", "", "copy this `directory` to the guest's /, for programs and libraries of another architecture")
	f.Func("with", "bring these host `programs`, or other files and directories by path, as in rdma,./tool,./plugin.so; repeatable", appendEach(&o.with))
	f.Func("env", "set `KEY=VALUE` in the guest, or pass on the host's KEY; repeatable", o.setEnv)
	f.Func("out", "copy the files written under `directory` back to the host; repeatable", appendOne(&o.out))
	f.BoolVar(&o.version, "version", false, "print the version and exit")
	return f
}

func usage() string {
	w := new(strings.Builder)
	fmt.Fprint(w, `rdmavm runs a Linux program on a stock Debian kernel with soft RDMA, in QEMU.

Usage:
  rdmavm [flags] PROGRAM [ARG...]
  go test -exec 'rdmavm [flags]' ./...

Flags:
`)
	f := new(options).flags()
	f.SetOutput(w)
	f.PrintDefaults()
	fmt.Fprint(w, `
Environment:
  GOARCH         the guest's architecture when there is no PROGRAM to tell it
  RDMAVM_CACHE   where downloads are kept (default ~/.cache/rdmavm)
  RDMAVM_MIRROR  the URL of a Debian mirror (default: the one that apt uses)
`)
	return w.String()
}

func parseOptions(args []string) (*options, error) {
	o := new(options)
	f := o.flags()
	if err := f.Parse(args); err != nil {
		return nil, fmt.Errorf("%w (see rdmavm -h)", err)
	}
	o.args = f.Args()
	timeoutSet := false
	f.Visit(func(f *flag.Flag) { timeoutSet = timeoutSet || f.Name == "timeout" })
	if !timeoutSet {
		o.timeout = extendForGoTest(o.timeout, o.args)
	}
	if slices.Equal(o.load, []string{"none"}) {
		o.load = []string{}
	}

	stock := kernel.IsStock(o.kernel)
	switch {
	case len(o.args) == 0 && !o.prepare && !o.refresh && !o.version:
		return nil, errors.New("no program to run (see rdmavm -h)")
	case len(o.args) > 0 && o.prepare:
		return nil, errors.New("-prepare runs no program")
	case o.cpus < 1 || o.cpus > 255:
		return nil, errors.New("-cpus must be from 1 to 255")
	case o.memoryMB < 256:
		return nil, errors.New("-memory must be 256 or more")
	case o.timeout < 0:
		return nil, errors.New("-timeout must not be negative")
	case o.root != "" && !isDir(o.root):
		return nil, fmt.Errorf("-root %s is not a directory", o.root)
	case stock && o.moduleDir != "":
		return nil, errors.New("-modules goes with -kernel FILE")
	case o.cards && !slices.Contains(cardKernels, o.kernel):
		return nil, fmt.Errorf("-cards does not support the kernel %s: use -kernel %s", o.kernel, strings.Join(cardKernels, " or "))
	case !stock && (o.refresh || len(o.moduleSources) > 0):
		return nil, errors.New("-refresh and -module go with -kernel 5.10, 6.1, 6.12 or latest")
	}
	return o, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (o *options) setEnv(setting string) error {
	key, _, hasValue := strings.Cut(setting, "=")
	if key == "" {
		return errors.New("want KEY=VALUE or KEY")
	}
	if hasValue {
		o.env = append(o.env, setting)
	} else if value, ok := os.LookupEnv(key); ok {
		o.env = append(o.env, key+"="+value)
	}
	return nil
}

func appendOne(list *[]string) func(string) error {
	return func(value string) error {
		if value == "" {
			return errors.New("empty name")
		}
		*list = append(*list, value)
		return nil
	}
}

func appendEach(list *[]string) func(string) error {
	return func(values string) error {
		for value := range strings.SplitSeq(values, ",") {
			if err := appendOne(list)(value); err != nil {
				return err
			}
		}
		return nil
	}
}
