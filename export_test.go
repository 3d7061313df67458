package rdmanl

// OpenHost is Open with another source of sockets.
var OpenHost = open
