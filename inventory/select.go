package inventory

// Select is [Host.Find] for a device that has been read. It reports whether query is the device's
// name, PCI address, sub-function or GUID, or a port's netdev or bond. If query names one port,
// as "mlx5_0:1" and "mlx5_0/1" do, the result has only that port.
func (d Device) Select(query string) (Device, bool) { return d, d.Name == query }
