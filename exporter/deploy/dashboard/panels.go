package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// A row is a heading with panels. The spans of each line of panels must add up to 24.
type row struct {
	title  string
	panels []panel
}

type panel = cog.Builder[dashboard.Panel]

var datasource = common.DataSourceRef{Type: cog.ToPtr("prometheus"), Uid: cog.ToPtr("${datasource}")}

func variable(name, label, query string) *dashboard.QueryVariableBuilder {
	return dashboard.NewQueryVariableBuilder(name).Label(label).Datasource(datasource).
		Query(dashboard.StringOrMap{String: &query}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
}

func target(query string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().RefId("A").Datasource(datasource).Expr(query)
}

// number shows the present value of a query, in one colour at 0 and another above. Grafana
// gives a missing value the colour of the first step, which therefore is never green.
func number(title, query, atZero, aboveZero string) *stat.PanelBuilder {
	return stat.NewPanelBuilder().Title(title).Datasource(datasource).WithTarget(target(query).Instant()).
		Height(4).Span(4).Decimals(0).NoValue("No data").GraphMode(common.BigValueGraphModeNone).Orientation(common.VizOrientationAuto).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		Thresholds(dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps([]dashboard.Threshold{
			{Color: "orange"}, {Value: cog.ToPtr(0.0), Color: atZero}, {Value: cog.ToPtr(1.0), Color: aboveZero},
		}))
}

// graph shows a query over time.
func graph(title, unit, legend, query string) *timeseries.PanelBuilder {
	return timeseries.NewPanelBuilder().Title(title).Datasource(datasource).WithTarget(target(query).Range().LegendFormat(legend)).
		Height(8).Span(8).Unit(unit).Min(0).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
}

// list shows the labels of a query's present series. Their values get a column if it has
// a heading. A click on a host selects it for the rows below.
func list(title, valueHeading, query string) *table.PanelBuilder {
	return table.NewPanelBuilder().Title(title).Datasource(datasource).
		WithTarget(target(query).Instant().Format(prometheus.PromQueryFormatTable)).
		Height(8).Span(8).Filterable(true).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: organize{
			Exclude: map[string]bool{"Time": true, "Value": valueHeading == ""},
			Rename:  map[string]string{"Value": valueHeading},
		}}).
		OverrideByName("instance", []dashboard.DynamicConfigValue{{Id: "links", Value: []map[string]string{{
			"title": "Show this host",
			"url":   "/d/" + uid + "?var-host=${__value.raw:percentencode}&${datasource:queryparam}&${__url_time_range}",
		}}}})
}

// organize holds the options of Grafana's transformation of that name, for which the SDK has no type.
type organize struct {
	Exclude map[string]bool   `json:"excludeByName"`
	Rename  map[string]string `json:"renameByName"`
}
