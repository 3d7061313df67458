package main

var topoCommand = &command{
	name: "topo", args: deviceArgs,
	summary: "which devices are nearest to each GPU",
}
