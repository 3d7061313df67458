//go:build linux

package main

import (
	"github.com/rdmanl/rdmanl/internal/vm/cache"
	"github.com/rdmanl/rdmanl/internal/vm/kernel"
)

// prepareKernel downloads and builds what the options ask for.
func prepareKernel(c *cache.Cache, o *options) (k *kernel.Kernel, modules *kernel.LoadList, err error) {
	if kernel.IsStock(o.kernel) {
		k, err = kernel.Stock(c, o.kernel, o.refresh)
	} else {
		k, err = kernel.Supplied(o.kernel, o.moduleDir)
	}
	if err != nil {
		return nil, nil, err
	}
	if modules, err = k.NewLoadList(c); err != nil {
		return nil, nil, err
	}
	names := o.load
	if names == nil && k.ModuleDir != "" {
		// A user's kernel may lack the others, but without rxe it is a mistake.
		for _, name := range defaultModules {
			if name == "rdma_rxe" || modules.Has(name) {
				names = append(names, name)
			}
		}
	}
	for _, name := range names {
		if err := modules.Add(name); err != nil {
			return nil, nil, err
		}
	}
	return k, modules, nil
}
