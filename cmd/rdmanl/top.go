package main

var topCommand = &command{
	name: "top", args: deviceArgs,
	summary: "which processes move data, and which are stuck",
}
