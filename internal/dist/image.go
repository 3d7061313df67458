package main

import (
	"bytes"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// An image is the exporter's container image for one architecture.
type image struct {
	v1.Image
	platform v1.Platform
}

// newImage returns an image with no base, whose one layer is the files.
func (r *release) newImage(arch string, files tree) (image, error) {
	compressed, err := files.tarGzip(r.time)
	if err != nil {
		return image{}, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(compressed)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return image{}, err
	}
	platform := v1.Platform{OS: "linux", Architecture: arch}
	created := v1.Time{Time: r.time}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Created: created,
		RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/" + exporter.name},
			// This is nobody. The kubelet can check runAsNonRoot only against a number.
			User:         "65534:65534",
			ExposedPorts: map[string]struct{}{"10879/tcp": {}},
			Labels: map[string]string{
				"org.opencontainers.image.title":   exporter.name,
				"org.opencontainers.image.version": r.version,
				"org.opencontainers.image.source":  "https://" + modulePath,
			},
		},
	})
	if err != nil {
		return image{}, err
	}
	built, err := mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: created, CreatedBy: "make dist"}})
	return image{built, platform}, err
}

// dockerArchive returns an image in the format of docker save, which every
// version of docker load reads, but which has no place for a second architecture.
func (r *release) dockerArchive(img image) ([]byte, error) {
	var archive bytes.Buffer
	err := tarball.Write(r.image, img.Image, &archive)
	return archive.Bytes(), err
}

// ociArchive returns an OCI image layout with one entry: the index of the images.
func (r *release) ociArchive(images []image) ([]byte, error) {
	var index v1.ImageIndex = empty.Index
	for _, img := range images {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img.Image, Descriptor: v1.Descriptor{Platform: &img.platform}})
	}
	dir, err := os.MkdirTemp("", "dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	folder, err := layout.Write(dir, empty.Index)
	if err != nil {
		return nil, err
	}
	// Podman names an image that it loads by the first annotation, and containerd by the second.
	err = folder.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"org.opencontainers.image.ref.name": r.image.String(),
		"io.containerd.image.name":          r.image.String(),
	}))
	if err != nil {
		return nil, err
	}
	files, err := readTree(os.DirFS(dir))
	if err != nil {
		return nil, err
	}
	return files.tar(r.time)
}
