// Demo makes a soft-RoCE device and shows it through the library and the rdmanl
// command. `make demo` runs it in a guest.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

func main() {
	s := new(stage)
	fmt.Println("Linux", guest.KernelRelease())
	c, err := rdmanl.Open(nil)
	s.check(err)
	monitor, err := c.Monitor()
	if !errors.Is(err, errors.ErrUnsupported) {
		s.check(err)
	}

	dev := rdmatest.New(s)
	s.check(c.Rename(rdmanl.RenameReq{DevIndex: dev.Index, DevName: "rxe0"}))
	pd, err := dev.Open(s).AllocPD()
	s.check(err)
	_, _, err = pd.Pair(verbs.QPConfig{})
	s.check(err)
	_, err = pd.RegisterMR(make([]byte, 1<<20), verbs.AccessLocalWrite)
	s.check(err)

	showDevices(s, c)
	showQPs(s, c, dev)
	showCounters(s, c, dev)
	showCommand(s, dev)
	s.end()
	showEvents(s, monitor)
}

func heading(title string) { fmt.Printf("\n== %s\n", title) }

func showDevices(s *stage, c *rdmanl.Conn) {
	heading("Conn.Devices and Conn.Ports")
	devices, err := c.Devices()
	s.check(err)
	for _, dev := range devices {
		fmt.Printf("%s: index %d, %s, GUID %v\n", dev.Name, dev.Index, dev.Protocol, rdmanl.GUID(dev.NodeGUID))
		ports, err := c.Ports(rdmanl.PortReq{DevIndex: dev.Index})
		s.check(err)
		for _, port := range ports {
			fmt.Printf("  port %d: %v on %s\n", port.Index, rdmanl.PortState(port.State), port.NdevName)
		}
	}
}

func showQPs(s *stage, c *rdmanl.Conn, dev *rdmatest.Device) {
	heading("Conn.QPsSeq, after connecting two QPs")
	for qp, err := range c.QPsSeq(rdmanl.QPReq{DevIndex: dev.Index}) {
		s.check(err)
		fmt.Printf("QP %-2d %-3v %v", qp.QPN, rdmanl.QPType(qp.Type), rdmanl.QPState(qp.State))
		if qp.RemoteQPN != nil {
			fmt.Printf(", to QP %d, made by thread %d\n", *qp.RemoteQPN, qp.PID)
		} else {
			fmt.Printf(", owned by %s\n", qp.KernName)
		}
	}
}

func showCounters(s *stage, c *rdmanl.Conn, dev *rdmatest.Device) {
	heading("Conn.Counters, after each 100 messages of 4 KiB")
	for range 3 {
		dev.Send(s, 100, 4096)
		counters, err := c.Counters(rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: 1})
		s.check(err)
		var moving []string
		for _, counter := range counters {
			if counter.Value != 0 {
				moving = append(moving, fmt.Sprintf("%s=%d", counter.Name, counter.Value))
			}
		}
		fmt.Println(strings.Join(moving, " "))
	}
}

func showCommand(s *stage, dev *rdmatest.Device) {
	for _, args := range [][]string{{"show"}, {"owners"}, {"rates", "-count", "2"}} {
		heading("rdmanl " + strings.Join(args, " "))
		cmd := exec.Command("rdmanl", args...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		done := make(chan error, 1)
		go func() { done <- cmd.Run() }()
		for args[0] == "rates" && len(done) == 0 {
			dev.Send(s, 100, 16<<10)
		}
		s.check(<-done)
	}
}

func showEvents(s *stage, monitor *rdmanl.Monitor) {
	heading("Monitor.Receive: what happened meanwhile")
	if monitor == nil {
		fmt.Println("This kernel sends no events.")
		return
	}
	s.check(monitor.SetDeadline(time.Now().Add(time.Minute)))
	for {
		event, err := monitor.Receive()
		s.check(err)
		fmt.Println(strings.TrimSpace(fmt.Sprintf("%-13v %s %s", event.Type, event.DevName, event.NdevName)))
		if event.Type == rdmanl.EventUnregister {
			return
		}
	}
}
