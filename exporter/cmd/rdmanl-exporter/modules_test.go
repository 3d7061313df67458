//go:build linux && integration && bare

// These tests need a guest with rxe and without the test adapter, which cannot be unloaded.

package main

import (
	"log"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

// A guest has no modprobe, so the test binary stands in for it. The kernel asks for
// ib_core by the number of its netlink protocol.
func init() {
	if len(os.Args) > 1 && os.Args[1] == "-q" {
		if os.Args[len(os.Args)-1] != "net-pf-16-proto-20" {
			os.Exit(1)
		}
		if err := loadModule("ib_core"); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
}

// loadModule loads a module from where rdmavm puts it.
func loadModule(name string) error {
	image, err := os.ReadFile("/.rdmavm/modules/" + name + ".ko")
	if err != nil {
		return err
	}
	return unix.InitModule(image, "")
}

func isLoaded(module string) bool {
	return test.ErrOf(os.Stat("/sys/module/"+module+"/initstate")) == nil
}

// unloadRDMA unloads ib_core and the modules that use it, until reload is called or
// the test ends.
func unloadRDMA(t *testing.T) (reload func()) {
	t.Helper()
	guest.Require(t)
	var modules []string
	// /proc/modules lists a module before those that it uses.
	for line := range strings.Lines(string(test.Must(os.ReadFile("/proc/modules"))(t))) {
		name := strings.Fields(line)[0]
		if name == "ib_core" || test.ErrOf(os.Lstat("/sys/module/ib_core/holders/"+name)) == nil {
			modules = append(modules, name)
		}
	}
	reload = func() {
		for _, name := range slices.Backward(modules) {
			if !isLoaded(name) {
				test.Check(t, loadModule(name))
			}
		}
	}
	t.Cleanup(reload)
	for _, name := range modules {
		if err := unix.DeleteModule(name, unix.O_NONBLOCK); err != nil {
			t.Fatalf("unload %s: %v", name, err)
		}
	}
	return reload
}

func TestLoadsNoModule(t *testing.T) {
	unloadRDMA(t)
	const setting = "/proc/sys/kernel/modprobe"
	old := test.Must(os.ReadFile(setting))(t)
	test.Check(t, os.WriteFile(setting, []byte(test.Must(os.Executable())(t)), 0))
	t.Cleanup(func() { test.Check(t, os.WriteFile(setting, old, 0)) })

	servers := []*server{startExporter(t, "--collector.owners"), startForAllNamespaces(t, "--collector.owners")}
	for _, s := range servers {
		s.scrape(t).want(t, 0, "rdma_kernel_supported")
	}
	test.Equal(t, "ib_core is loaded by the exporter", isLoaded("ib_core"), false)

	guest.OpenConn(t)
	test.Equal(t, "ib_core is loaded by rdmanl.Open", isLoaded("ib_core"), true)
	for _, s := range servers {
		s.scrape(t).want(t, 1, "rdma_kernel_supported")
		s.scrapeOwners(t)
	}
}

// raiseFaults sends to a QP that is gone, until the sender has timed out once.
func raiseFaults(t *testing.T, dev *rdmatest.Device) {
	ctx := dev.Open(t)
	from, to, err := test.Must(ctx.AllocPD())(t).Pair(verbs.QPConfig{})
	test.Check(t, err)
	test.Check(t, to.Close(), from.PostSend(1))
	test.Eventually(t, "a fault", func() bool { return kernelCounters(t, dev.Index, 1)["completer_retry_err"] > 0 })
	test.Check(t, ctx.Close())
}

// No scrape falls between the unloading and the loading. The second device has the
// index of the first, and faults from before the exporter saw it.
func TestDriversAreReloaded(t *testing.T) {
	servers := []*server{startExporter(t, "--collector.owners"), startForAllNamespaces(t, "--collector.owners")}
	for _, round := range []string{"first", "second"} {
		unloadRDMA(t)()
		// A subtest, so that the test's own sockets are closed before the next unloading.
		t.Run(round, func(t *testing.T) {
			dev := rdmatest.New(t)
			test.Equal(t, "the index", dev.Index, 0)
			if round == "second" {
				raiseFaults(t, dev)
			}
			for _, s := range servers {
				got := s.scrapeOwners(t)
				got.want(t, 1, "rdma_device_scrape_success", "collector=devices", label("device", dev.Name))
				got.want(t, 1, "rdma_device_scrape_success", "collector=owners", label("device", dev.Name))
				got.want(t, 0, "rdma_port_faults_total", "counter=completer_retry_err")
			}
		})
	}
}
