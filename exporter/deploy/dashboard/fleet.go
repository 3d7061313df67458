package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

// These queries have series for some of the hosts. A host is in just one of the first four.
const (
	fit     = `rdma_problems{severity="critical"} == 0 unless on (instance) rdma_unchecked{severity="critical"}`
	unfit   = `rdma_problems{severity="critical"} > 0`
	unknown = `rdma_problems{severity="critical"} == 0 and on (instance) rdma_unchecked{severity="critical"}`
	// A target that is down has no series of the exporter's, so it is known by its job.
	silent = `(rdma_scrape_success or up == 0 and on (job) last_over_time(rdma_scrape_success[1h])) unless on (instance) rdma_problems`

	warned = `rdma_problems{severity="warning"} > 0`
)

// hosts counts the hosts in a query. It gives 0 only if some host has a verdict, and
// otherwise nothing, so that a fleet that is not scraped does not look healthy.
func hosts(query string) string {
	return "count(group by (instance) (" + query + ")) or 0 * count(rdma_problems)"
}

func fleet() row {
	const silentHelp = "Targets that are down, in a job that has had the exporter in the last hour, and exporters that cannot list their devices."
	return row{"Fleet", []panel{
		number("Fit", hosts(fit), "red", "green").Span(5).Description("Hosts with no critical problem, and none that could be hidden."),
		number("Unfit", hosts(unfit), "green", "red").Span(5).Description("Hosts with a critical problem."),
		number("Unknown", hosts(unknown), "green", "orange").Span(5).Description("Hosts that show no critical problem, but could have one that is unchecked."),
		number("Not reporting", hosts(silent), "green", "red").Span(5).Description(silentHelp),
		number("With warnings", hosts(warned), "green", "yellow").Description("Hosts with a warning, whether they are fit or not."),
		list("Problems", "", "group by (instance, severity, kind, device, port, netns, pod_uid, pci_address, counter) (rdma_problem)").Span(24).
			Description("The exporter's log and rdmanl check give each problem's cause and what to do."),
		graph("Hosts with problems", units.Short, "{{severity}}", "sum by (severity) (max by (instance, severity) (rdma_problems > bool 0))").Decimals(0),
		list("Unchecked", "places", "max by (instance, severity, kind) (rdma_unchecked)").
			Description("Problems that could be neither found nor ruled out, because the exporter cannot read or see a part of the host."),
		list("Hosts not reporting", "", "group by (instance) ("+silent+")").Description(silentHelp),
	}}
}
