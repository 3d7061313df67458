package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl/inventory"
)

type options struct {
	json           bool
	version        bool
	details        bool
	netdevCounters bool
	config         inventory.Config
	interval       time.Duration
	count          uint
	devices        []string
	// netnsPath is the namespace of -netns. It is empty without the flag, and for all.
	netnsPath  string
	qpFilter   qpFilter
	usableGIDs bool
	checkOptions
}

type command struct {
	name, args string
	summary    string
	details    string
	// An endless command runs until SIGINT or SIGTERM, and then exits with 0.
	endless bool
	flags   func(*flag.FlagSet, *options)
	// A command has run, which is given an open Host, or else verdict, which returns the exit status.
	run     func(*invocation, context.Context) error
	verdict func(*invocation, context.Context) int
}

const (
	deviceArgs = "[DEVICE ...]"
	deviceHelp = "A DEVICE is a device's name (mlx5_0), a port (mlx5_0:1 or mlx5_0/1), a PCI\n" +
		"address (3b:00.1), a sub-function (mlx5_core.sf.4), a GUID, an IP address, or a\n" +
		"network interface that carries the device's traffic: its netdev, a bond (bond0),\n" +
		"a VLAN (eth0.10) or anything else above it.\n"
	netnsHelp = "In exclusive mode a device that was moved into a pod shows only there. -netns all\n" +
		"reads every network namespace. -netns PATH reads one: /proc/PID/ns/net, or a name\n" +
		"from 'ip netns'. The command then ends if PATH goes away. Both need root.\n"
)

// commands lists the subcommands. The first is the default.
var commands = []*command{showCommand, checkCommand, topoCommand, topCommand, ownersCommand, qpsCommand, watchCommand, ratesCommand, gidsCommand}

func durationFlag(fs *flag.FlagSet, target *time.Duration, name string, preset time.Duration, usage string) {
	*target = preset
	fs.Func(name, fmt.Sprintf("%s (default %v)", usage, preset), func(text string) (err error) {
		if *target, err = time.ParseDuration(text); err != nil || *target <= 0 {
			return errors.New("want a positive duration of at most 292 years, such as 500ms or 2s")
		}
		return nil
	})
}

// flagSet returns cmd's flags, bound to o, and sets o to their defaults. A nil
// cmd gives the flags that all commands share.
func (o *options) flagSet(cmd *command) *flag.FlagSet {
	fs := flag.NewFlagSet("rdmanl", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	fs.BoolVar(&o.json, "json", false, "print JSON")
	fs.BoolVar(&o.version, "version", false, "print the version and exit")
	fs.StringVar(&o.config.SysRoot, "sys", "", "read sysfs at `DIR` (default /sys)")
	fs.StringVar(&o.config.ProcRoot, "proc", "", "read procfs at `DIR` (default /proc)")
	fs.Func("netns", "read the network namespace at `PATH`, or all", o.setNetNS)
	timeoutHelp := "give up on a device that is silent for `DURATION`"
	if cmd != nil && cmd.verdict != nil {
		timeoutHelp = "exit within `DURATION` and a second, whatever hangs"
	}
	durationFlag(fs, &o.config.Timeout, "timeout", 5*time.Second, timeoutHelp)
	if cmd != nil && cmd.flags != nil {
		cmd.flags(fs, o)
	}
	return fs
}

// everyFlag returns the flags of all commands. Parsing with it finds the command's
// name even when that command's own flags come first, as in "-count 2 rates". They
// take any value, because -state has a different meaning in qps and in check.
func everyFlag() *flag.FlagSet {
	all := new(options).flagSet(nil)
	for _, cmd := range commands {
		new(options).flagSet(cmd).VisitAll(func(f *flag.Flag) {
			switch value, _ := flag.UnquoteUsage(f); {
			case all.Lookup(f.Name) != nil:
			case value == "":
				all.Bool(f.Name, false, "")
			default:
				all.String(f.Name, "", "")
			}
		})
	}
	return all
}

// parse takes flags before and after other arguments. With flag.ErrHelp it
// returns the command that help is wanted for, or nil.
func (o *options) parse(args []string) (*command, error) {
	leading := everyFlag()
	if err := leading.Parse(args); err != nil {
		return nil, err
	}
	words := leading.Args()
	if len(words) == 0 {
		return commands[0], o.flagSet(commands[0]).Parse(args)
	}
	if words[0] == "help" {
		return o.parse(append(slices.Clone(words[1:]), "-h"))
	}
	i := slices.IndexFunc(commands, func(c *command) bool { return c.name == words[0] })
	if i < 0 {
		return nil, fmt.Errorf("unknown command %q: use show, check, topo, top, owners, qps, watch, rates or gids, and name devices after it", words[0])
	}
	cmd := commands[i]

	fs := o.flagSet(cmd)
	rest := slices.Concat(args[:len(args)-len(words)], words[1:])
	var literal []string
	if i := slices.Index(rest, "--"); i >= 0 {
		rest, literal = rest[:i], rest[i+1:]
	}
	for {
		if err := fs.Parse(rest); err != nil {
			return cmd, err
		}
		if fs.NArg() == 0 {
			break
		}
		o.devices, rest = append(o.devices, fs.Arg(0)), fs.Args()[1:]
	}
	o.devices = append(o.devices, literal...)
	if cmd.args == "" && len(o.devices) > 0 {
		return cmd, fmt.Errorf("%s takes no arguments", cmd.name)
	}
	return cmd, nil
}

// usage returns the help for a command, or for the program if cmd is nil.
func usage(cmd *command) string {
	var b strings.Builder
	if cmd == nil {
		b.WriteString("rdmanl shows this host's RDMA devices. It changes no device. Only -netns needs privilege.\n\n" +
			"Usage: rdmanl [FLAGS] [COMMAND " + deviceArgs + "]\n\nCommands:\n")
		for _, c := range commands {
			fmt.Fprintf(&b, "  %-8s%s\n", c.name, c.summary)
		}
	} else {
		fmt.Fprintf(&b, "%s\n\n%s\n", strings.TrimSpace("Usage: rdmanl "+cmd.name+" [FLAGS] "+cmd.args), cmd.details)
	}
	if cmd == nil || cmd.args != "" {
		b.WriteString("\n" + deviceHelp)
	}
	b.WriteString("\n" + netnsHelp + "\nFlags:\n")
	new(options).flagSet(cmd).VisitAll(func(f *flag.Flag) {
		value, text := flag.UnquoteUsage(f)
		fmt.Fprintf(&b, "  -%-19s%s\n", f.Name+" "+value, text)
	})
	if cmd == nil {
		b.WriteString("\nExamples:\n" +
			"  rdmanl show eth0 3b:00.1\n" +
			"  rdmanl show -details bond0\n" +
			"  rdmanl check -ports 8 -rate 400 -state /run/rdmanl.json\n" +
			"  rdmanl owners -json\n" +
			"  rdmanl qps -netns all -state err\n" +
			"  rdmanl rates -interval 500ms mlx5_0\n" +
			"\nRun 'rdmanl COMMAND -h' for more. Exit status: 0, 1 on failure, 2 on wrong usage.\n" +
			"For check, 1 is a critical problem, and 3 means that it cannot tell.\n")
	}
	return b.String()
}
