package kube

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/rdmanl/rdmanl/internal/test"
)

const (
	exporterDir     = "../../../exporter"
	deployDir       = exporterDir + "/deploy"
	defaultManifest = "daemonset.yaml"
	allManifest     = "daemonset-netns-all.yaml"
)

// A manifest is the two objects that each of the files holds.
type manifest struct {
	namespace corev1.Namespace
	daemonSet appsv1.DaemonSet
}

func (m *manifest) pod() *corev1.PodSpec         { return &m.daemonSet.Spec.Template.Spec }
func (m *manifest) container() *corev1.Container { return &m.pod().Containers[0] }

// decode uses the API server's strict decoder, which refuses a field that is
// unknown, repeated or in the wrong case.
func decode(text []byte) (*manifest, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	m := new(manifest)
	for _, want := range []runtime.Object{&m.namespace, &m.daemonSet} {
		document, err := documents.Read()
		if err != nil {
			return nil, err
		}
		// The decoder would take a missing kind or apiVersion from want.
		got, _, err := decoder.Decode(document, nil, nil)
		if err == nil {
			err = scheme.Convert(got, want, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	if _, err := documents.Read(); !errors.Is(err, io.EOF) {
		return nil, errors.Join(errors.New("something follows the DaemonSet"), err)
	}
	if n := len(m.pod().Containers); n != 1 {
		return nil, fmt.Errorf("the pod has %d containers", n)
	}
	return m, nil
}

func load(t *testing.T, dir, name string) *manifest {
	t.Helper()
	return test.Must(decode(test.Must(os.ReadFile(filepath.Join(dir, name)))(t)))(t)
}

func forEachManifest(t *testing.T, f func(t *testing.T, name string, m *manifest)) {
	for _, name := range []string{defaultManifest, allManifest} {
		t.Run(name, func(t *testing.T) { f(t, name, load(t, deployDir, name)) })
	}
}

func TestMistakesAreRefused(t *testing.T) {
	text := string(test.Must(os.ReadFile(filepath.Join(deployDir, allManifest)))(t))
	for _, c := range []struct{ right, wrong, inError string }{
		{"readOnlyRootFilesystem:", "readOnlyRootFilesytem:", "readOnlyRootFilesytem"},
		{"hostPID:", "hostPid:", "hostPid"},
		{"hostPID: true", "hostPID: true\n      hostPID: false", "hostPID"},
		{"hostPID: true", "hostPID: true\n      runAsUser: 0", "runAsUser"},
		{"runAsUser: 0", "runAsUser: root", "runAsUser"},
		{"memory: 64Mi", "memory: 64MB", "quantities"},
		{"apps/v1", "apps/v2", "apps/v2"},
		{"kind: DaemonSet", "kind: StatefulSet", "StatefulSet"},
		{"kind: Namespace", "", "Kind"},
	} {
		_, err := decode([]byte(strings.Replace(text, c.right, c.wrong, 1)))
		test.Contains(t, fmt.Sprint(err), c.inError)
	}
}

// The API server checks these after it has decoded an object.
func TestPartsAgree(t *testing.T) {
	forEachManifest(t, func(t *testing.T, _ string, m *manifest) {
		test.Equal(t, "namespace", m.daemonSet.Namespace, m.namespace.Name)
		selector := test.Must(metav1.LabelSelectorAsSelector(m.daemonSet.Spec.Selector))(t)
		if selector.Empty() || !selector.Matches(labels.Set(m.daemonSet.Spec.Template.Labels)) {
			t.Errorf("the selector %q does not choose the DaemonSet's pods", selector)
		}
		c := m.container()
		test.Equal(t, "the probe's port", c.ReadinessProbe.TCPSocket.Port.String(), c.Ports[0].Name)
		if c.Resources.Requests.Memory().Cmp(*c.Resources.Limits.Memory()) > 0 {
			t.Error("the pod requests more memory than its limit")
		}
	})
}

// So the tests of one manifest hold for the other, and applying one replaces the other.
func TestManifestsDifferOnlyByMode(t *testing.T) {
	want, got := load(t, deployDir, defaultManifest), load(t, deployDir, allManifest)
	got.pod().HostPID = false
	c := got.container()
	c.Args, c.SecurityContext, c.Resources.Limits = c.Args[:1], want.container().SecurityContext, want.container().Resources.Limits
	test.Equal(t, "Namespace", got.namespace, want.namespace)
	test.Equal(t, "DaemonSet", got.daemonSet, want.daemonSet)
}

// withOptions returns the manifest for all namespaces, with its optional lines uncommented.
func withOptions(t *testing.T, dir string) *manifest {
	t.Helper()
	text := test.Must(os.ReadFile(filepath.Join(dir, allManifest)))(t)
	return test.Must(decode(regexp.MustCompile(`(?m)^( +)#(\S|  )`).ReplaceAll(text, []byte("$1$2"))))(t)
}

// TestPodSecurity runs the checks of Kubernetes' admission controller.
func TestPodSecurity(t *testing.T) {
	evaluator := test.Must(policy.NewEvaluator(policy.DefaultChecks(), nil))(t)
	restricted := podsecurity.LevelVersion{Level: podsecurity.LevelRestricted, Version: podsecurity.LatestVersion()}
	want := map[string][]string{
		defaultManifest: {"host namespaces"},
		allManifest: {
			"forbidden AppArmor profile", "host namespaces", "runAsNonRoot != true", "runAsUser=0", "seLinuxOptions", "unrestricted capabilities",
		},
	}
	forEachManifest(t, func(t *testing.T, name string, m *manifest) {
		violations := func(level podsecurity.LevelVersion) []string {
			results := evaluator.EvaluatePod(level, &m.daemonSet.Spec.Template.ObjectMeta, m.pod())
			return slices.Sorted(slices.Values(policy.AggregateCheckResults(results).ForbiddenReasons))
		}
		levels, errs := podsecurity.PolicyToEvaluate(m.namespace.Labels, podsecurity.Policy{Enforce: restricted})
		test.Check(t, errs.ToAggregate())
		test.Equal(t, "violations of the namespace's level", violations(levels.Enforce), nil)
		test.Equal(t, "violations of the restricted level", violations(restricted), want[name])
	})
}

// The exporter acts on --version only if it could parse what came before.
func TestExporterTakesTheArgs(t *testing.T) {
	parse := func(args ...string) error {
		cmd := exec.Command("go", slices.Concat([]string{"run", "-C", exporterDir, "./cmd/rdmanl-exporter"}, args, []string{"--version"})...)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	}
	test.Contains(t, fmt.Sprint(parse("--netns.al")), "unknown long flag")
	forEachManifest(t, func(t *testing.T, _ string, m *manifest) { test.Check(t, parse(m.container().Args...)) })
	test.Check(t, parse(withOptions(t, deployDir).container().Args...))
}
