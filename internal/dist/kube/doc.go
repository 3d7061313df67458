// Package kube holds the tests of the exporter's Kubernetes manifests.
//
// Those without a build tag check the manifests against Kubernetes' own API
// types. Those with the tag integration stand in for the kubelet: in a guest,
// they run the built image under runc, with the settings of each manifest.
package kube
