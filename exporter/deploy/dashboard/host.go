package main

import (
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/units"
)

const (
	selected = `instance="$host", device=~"$device"`

	// Two namespaces can each have a device of one name. netns is empty on the host and without
	// --netns.all. pod_uid is left out, because it comes and goes with a pod's processes.
	port       = "device, port, netns"
	portLegend = "{{device}}/{{port}} {{netns}}"

	owner       = "device, netns, kind, command, job_id, pod_uid"
	ownerLegend = "{{device}} {{netns}} {{kind}} {{command}} {{job_id}} {{pod_uid}}"
)

// rate returns the rate of a metric on the selected devices.
func rate(metric string, matchers ...string) string {
	return fmt.Sprintf("rate(%s{%s}[$__rate_interval])", metric, strings.Join(append([]string{selected}, matchers...), ", "))
}

// now returns the value of a metric on the selected devices.
func now(metric string) string { return metric + "{" + selected + "}" }

func sum(labels, query string) string { return "sum by (" + labels + ") (" + query + ")" }

// traffic uses the exporter's totals, which leave out a port that repeats another's counters.
func traffic() row {
	sent := sum(port, rate("rdma_port_transmit_bytes_total"))
	received := sum(port, rate("rdma_port_receive_bytes_total"))
	speed := sum(port, now("rdma_port_rate_bytes_per_second"))
	return row{"Traffic of $host", []panel{
		graph("Sent", units.BitsPerSecondSI, portLegend, "8 * "+sent),
		graph("Received", units.BitsPerSecondSI, portLegend, "8 * "+received),
		graph("Share of the link", units.PercentUnit, portLegend, fmt.Sprintf("(%[1]s > %[2]s or %[2]s) / %[3]s", sent, received, speed)).
			Description("The busier direction, against the link's speed."),
		graph("Packets sent", units.PacketsPerSecond, portLegend, sum(port, rate("rdma_port_transmit_packets_total"))),
		graph("Packets received", units.PacketsPerSecond, portLegend, sum(port, rate("rdma_port_receive_packets_total"))),
		graph("Link speed", units.BitsPerSecondSI, portLegend, "8 * "+speed).
			Description("A port that is down has no speed."),
	}}
}

// faults uses the exporter's totals, because the raw counters include one another.
func faults() row {
	increase := func(metric string) string { return "increase(" + now(metric) + "[$__range])" }
	return row{"Faults of $host", []panel{
		graph("Faults", units.CountsPerSecond, portLegend+" {{class}}",
			sum(port+", class", rate("rdma_port_faults_total")+" or "+rate("rdma_device_faults_total"))).
			Description("Each fault counts once. A line without a port is for counters of the whole device."),
		list("Faults by counter", "faults",
			sum(port+", class, counter", increase("rdma_port_faults_total")+" or "+increase("rdma_device_faults_total"))+" > 0").
			Decimals(0).Description("The counters that rose in the time range. Prometheus estimates by how much."),
		list("Stopped counters", "", sum(port+", class, counter", now("rdma_port_stat_stopped"))).
			Description("These are at their largest value, so the other panels miss their events until they are reset."),
	}}
}

// congestion adds no counter to another, because several can count one event.
func congestion(names []string) row {
	const labels, legend = port + ", counter", portLegend + " {{counter}}"
	known := `counter=~"` + strings.Join(names, "|") + `"`
	return row{"Congestion of $host", []panel{
		graph("Congestion control", units.CountsPerSecond, legend,
			sum(labels, rate("rdma_port_hw_stat", known)+" or "+rate("rdma_device_hw_stat", known))).
			Description("The drivers' counters of ECN marks, congestion notifications and the like."),
		graph("Waiting to send", units.CountsPerSecond, portLegend,
			sum(labels, rate("rdma_port_standard_stat_total", `counter="port_xmit_wait"`))+
				" unless on ("+labels+") "+now("rdma_port_stat_stopped")).
			Description("Ticks in which an InfiniBand port had data and could not send it: port_xmit_wait. The line ends when that counter stops."),
		graph("Pause frames", units.CountsPerSecond, portLegend+" {{netdev}} {{counter}}",
			sum(labels+", netdev", rate("rdma_port_netdev_stat", `counter=~".*(pause|pfc|xoff).*"`, `counter!~".*(duration|1us).*"`))).
			Description("Flow control on a RoCE port's interface. Needs --collector.netdev-counters."),
	}}
}

// owners keeps devices apart, because a program often registers the same memory with each.
func owners() row {
	const resource = "device, netns, resource"
	return row{"Owners on $host", []panel{
		graph("Queue pairs", units.Short, ownerLegend, sum(owner, now("rdma_owner_queue_pairs"))).
			Description("Needs --collector.owners."),
		graph("Registered memory", units.BytesIEC, ownerLegend, sum(owner, now("rdma_owner_registered_bytes"))).
			Description("Regions can overlap or page on demand, so this is not pinned memory. Needs --collector.owners."),
		graph("Objects", units.Short, "{{device}} {{netns}} {{resource}}", sum(resource, now("rdma_resource_used"))).
			Description("All of a device's objects, whoever holds them."),
	}}
}
