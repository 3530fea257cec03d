//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

const (
	statefulSets = "/apis/apps/v1/namespaces/weir/statefulsets/"
	kubeSecrets  = "/api/v1/namespaces/weir/secrets/"
)

type statefulSet struct {
	Spec struct {
		Replicas int
		Template struct {
			Spec struct{ Containers []struct{ Args []string } }
		}
	}
}

func (s statefulSet) args() []string { return s.Spec.Template.Spec.Containers[0].Args }

// kubelet plays the StatefulSet controller and the kubelet, a step at a time.
type kubelet struct {
	*kube
	dir  string
	pods map[int]*pod
}

type pod struct {
	process *os.Process
	exited  chan struct{}
}

func (p *pod) kill() {
	_ = p.process.Kill() // It may have ended.
	<-p.exited
}

func (k *kubelet) tokens() map[string][]byte {
	return kubeCall[struct{ Data map[string][]byte }](k.kube, k.admin, http.MethodGet, kubeSecrets+"weir-worker", "").Data
}

func (k *kubelet) step() (replicas int) {
	set := kubeCall[statefulSet](k.kube, k.admin, http.MethodGet, statefulSets+"weir-worker", "")
	for ordinal, p := range k.pods {
		if ordinal >= set.Spec.Replicas {
			p.kill()
		}
		select {
		case <-p.exited:
			delete(k.pods, ordinal)
		default:
		}
	}
	for ordinal := range set.Spec.Replicas {
		if k.pods[ordinal] == nil {
			k.pods[ordinal] = k.run(fmt.Sprint("weir-worker-", ordinal), set.args())
		}
	}
	return set.Spec.Replicas
}

// run starts a container, with a folder of the test's as its root.
func (k *kubelet) run(name string, args []string) *pod {
	root := filepath.Join(k.dir, name)
	for _, mount := range []string{"join", "data"} {
		if err := os.MkdirAll(filepath.Join(root, mount), 0o700); err != nil {
			k.t.Fatal(err)
		}
	}
	write(k.t, filepath.Join(root, "join"), name, string(k.tokens()[name]))
	c := exec.Command(testenv.Binary(k.t))
	for _, arg := range slices.Concat(args, []string{"--listen=127.0.0.1:0", "--api=127.0.0.1:0"}) {
		c.Args = append(c.Args, strings.NewReplacer("=/", "="+root+"/", "$(POD_NAME)", name).Replace(arg))
	}
	if err := c.Start(); err != nil {
		k.t.Fatal(err)
	}
	p := &pod{c.Process, make(chan struct{})}
	go func() {
		_ = c.Wait() // However it ended, it is started again.
		close(p.exited)
	}()
	k.t.Cleanup(p.kill)
	return p
}

func TestKubernetesProviderOnARealAPIServer(t *testing.T) {
	t.Parallel()
	k := &kubelet{kube: startKube(t), dir: t.TempDir(), pods: map[int]*pod{}}
	manifests, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples", "kubernetes", "weir.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	var binding string
	for manifest := range strings.SplitSeq(string(manifests), "\n---\n") {
		if strings.Contains(manifest, "kind: RoleBinding") {
			binding = manifest
		} else {
			k.apply(manifest)
		}
	}
	account, token := t.TempDir(), k.tokenOf("weir", "weir")
	for name, text := range map[string]string{"token": token, "ca.crt": k.authority, "namespace": "weir"} {
		write(t, account, name, text)
	}

	sites := clustertest.New(t)
	sites.Env = []string{"KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=" + k.port}
	flags := slices.DeleteFunc(kubeCall[statefulSet](k.kube, k.admin, http.MethodGet, statefulSets+"weir", "").args()[1:],
		func(arg string) bool { return strings.Contains(arg, "=/") })
	n := clustertest.AddSite(t, sites, "cluster", append(flags, "--kubernetes-account", account, "--scaling", "off", "--min-nodes", "4")...)
	// settle waits for this many workers, of which the first is not gone.
	settle := func(count int, gone string) []client.Worker {
		t.Helper()
		return awaitScaling(t, n, fmt.Sprint(count, " pods work"), func(s client.Scaling) bool {
			nodes, err := n.Nodes(t.Context())
			return k.step() == count && len(s.Workers) == count && len(k.tokens()) == count && err == nil && len(nodes) == count+1 &&
				!slices.ContainsFunc(s.Workers, func(w client.Worker) bool { return w.State != client.Working || w.Node == gone })
		}).Workers
	}

	awaitEvent(t, n, client.Failed, "403 Forbidden")
	k.apply(binding)
	workers := settle(3, "")
	checkRights(t, k.kube, token)

	// A pod comes back with its old volume, and then with an empty one.
	for _, wipe := range []bool{false, true} {
		if k.pods[0].kill(); wipe {
			_ = os.RemoveAll(filepath.Join(k.dir, "weir-worker-0"))
		}
		now := settle(3, workers[0].Node)
		if now[0].Name != workers[0].Name || !slices.Equal(now[1:], workers[1:]) {
			t.Fatalf("a restart has turned %+v into %+v", workers, now)
		}
		workers = now
	}

	restartWith(t, n, "--min-nodes", "2")
	if left := settle(1, ""); left[0] != workers[0] {
		t.Fatalf("of %+v, what is left is %+v", workers, left)
	}
	restartWith(t, n, "--min-nodes", "1")
	settle(0, "")
}

// checkRights compares the account with one that has no role, and tries some of what it must not do.
func checkRights(t *testing.T, k *kube, token string) {
	type rule struct{ Verbs, APIGroups, Resources, ResourceNames, NonResourceURLs []string }
	rules := func(token, namespace string) (list []string) {
		review := kubeCall[struct {
			Status struct{ ResourceRules, NonResourceRules []rule }
		}](k, token, http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", `{"spec":{"namespace":"`+namespace+`"}}`)
		for _, r := range slices.Concat(review.Status.ResourceRules, review.Status.NonResourceRules) {
			list = append(list, fmt.Sprint(r))
		}
		slices.Sort(list)
		return list
	}
	k.apply("apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: nobody\n  namespace: weir\n")
	anyones := rules(k.tokenOf("weir", "nobody"), "weir")
	for namespace, want := range map[string][]string{
		"weir":    {"{[get patch] [] [secrets] [weir-worker] []}", "{[get patch] [apps] [statefulsets/scale] [weir-worker] []}"},
		"default": nil,
	} {
		if got := slices.DeleteFunc(rules(token, namespace), func(r string) bool { return slices.Contains(anyones, r) }); !slices.Equal(got, want) {
			t.Errorf("in %s the account may %q", namespace, got)
		}
	}
	for _, request := range []string{
		"GET " + kubeSecrets, "POST " + kubeSecrets, "GET " + kubeSecrets + "other", "DELETE " + kubeSecrets + "weir-worker",
		"PATCH " + statefulSets + "weir-worker", "DELETE " + statefulSets + "weir-worker", "PATCH " + statefulSets + "weir/scale",
		"POST /api/v1/namespaces/weir/pods", "GET /api/v1/namespaces/default/secrets/weir-worker", "GET /api/v1/nodes",
	} {
		method, path, _ := strings.Cut(request, " ")
		if code, answer := k.send(token, method, path, "{}"); code != http.StatusForbidden {
			t.Errorf("%s: %d %s", request, code, answer)
		}
	}
}
