// Dashboard prints the exporter's Grafana dashboard. make dashboard runs it in this
// folder, and saves the output as ../dashboard.json.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

const (
	uid         = "rdmanl"
	description = "The problems of a fleet's RDMA hosts, then one host's traffic, faults, congestion and owners, from rdmanl-exporter. " +
		"Its queries are tested against Prometheus, but it has never been rendered in Grafana."
)

func main() {
	text, err := generate()
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func generate() ([]byte, error) {
	congestionNames, err := congestionCounters()
	if err != nil {
		return nil, err
	}
	b := dashboard.NewDashboardBuilder("RDMA") //nolint:staticcheck // Older releases of Grafana cannot import the newer schema.
	b.Uid(uid).Description(description).Tags([]string{"rdma"})
	b.Time("now-3h", "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair)
	b.WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	b.WithVariable(variable("host", "Host", `label_values(rdma_scrape_success, instance)`))
	b.WithVariable(variable("device", "Device", `label_values(rdma_device_info{instance="$host"}, device)`).
		Multi(true).IncludeAll(true).AllValue(".*").Current(dashboard.VariableOption{
		Text:  dashboard.StringOrArrayOfString{ArrayOfString: []string{"All"}},
		Value: dashboard.StringOrArrayOfString{ArrayOfString: []string{"$__all"}},
	}))
	for _, r := range []row{fleet(), traffic(), faults(), congestion(congestionNames), owners()} {
		b.WithRow(dashboard.NewRowBuilder(r.title))
		for _, p := range r.panels {
			b.WithPanel(p)
		}
	}
	d, err := b.Build()
	if err != nil {
		return nil, err
	}
	// Links to a panel use its ID, which the SDK leaves unset.
	for i, p := range d.Panels {
		if id := uint32(i + 1); p.Panel != nil {
			p.Panel.Id = &id
		} else {
			p.RowPanel.Id = id
		}
	}
	text, err := json.MarshalIndent(d, "", "  ")
	return append(text, '\n'), err
}
