package node

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/node/internal/fleet"
	"github.com/weir-stream/weir/node/internal/provider"
	"github.com/weir-stream/weir/scaling"
	"github.com/weir-stream/weir/storage"
)

// Scaling says how a node gets more nodes for its site. Its fields follow the rules of Config's.
type Scaling struct {
	// Provider is local, exec, kubernetes or none, the default. The local one runs
	// this process's own program, which must therefore take weir's command line.
	Provider string `json:"provider,omitempty"`
	// Policy is that of --scaling: ds2, the default, proactive, threshold or off.
	Policy string `json:"policy,omitempty"`
	// MinNodes are kept at work, and SpareNodes resting beside them. MaxNodes, which a provider needs, counts all.
	MinNodes   int  `json:"min_nodes,omitempty"`
	MaxNodes   int  `json:"max_nodes,omitempty"`
	SpareNodes *int `json:"spare_nodes,omitempty"`

	// ProviderStart and ProviderStop are the exec provider's shell commands. ProviderTimeout
	// is how long a worker may take to join and a command to end, by default five minutes.
	ProviderStart   string        `json:"provider_start,omitempty"`
	ProviderStop    string        `json:"provider_stop,omitempty"`
	ProviderTimeout time.Duration `json:"provider_timeout,omitempty"`

	// KubernetesStatefulSet names the workers' StatefulSet and Secret, by default weir-worker. The namespace,
	// the API server's URL and the folder of a service account default to those of the node's own pod.
	KubernetesStatefulSet string `json:"kubernetes_statefulset,omitempty"`
	KubernetesNamespace   string `json:"kubernetes_namespace,omitempty"`
	KubernetesAPI         string `json:"kubernetes_api,omitempty"`
	KubernetesAccount     string `json:"kubernetes_account,omitempty"`
}

const (
	noProvider      = "none"
	noPolicy        = "off"
	defaultPolicy   = "ds2"
	defaultSet      = "weir-worker"
	defaultTimeout  = 5 * time.Minute
	mostNodesInSite = 64
)

// or fills in what was left out from last.
func (s Scaling) or(last Scaling) Scaling {
	return Scaling{
		Provider: cmp.Or(s.Provider, last.Provider), Policy: cmp.Or(s.Policy, last.Policy),
		MinNodes: cmp.Or(s.MinNodes, last.MinNodes), MaxNodes: cmp.Or(s.MaxNodes, last.MaxNodes), SpareNodes: cmp.Or(s.SpareNodes, last.SpareNodes),
		ProviderStart: cmp.Or(s.ProviderStart, last.ProviderStart), ProviderStop: cmp.Or(s.ProviderStop, last.ProviderStop),
		ProviderTimeout:       cmp.Or(s.ProviderTimeout, last.ProviderTimeout),
		KubernetesStatefulSet: cmp.Or(s.KubernetesStatefulSet, last.KubernetesStatefulSet),
		KubernetesNamespace:   cmp.Or(s.KubernetesNamespace, last.KubernetesNamespace),
		KubernetesAPI:         cmp.Or(s.KubernetesAPI, last.KubernetesAPI),
		KubernetesAccount:     cmp.Or(s.KubernetesAccount, last.KubernetesAccount),
	}
}

// isWorker reports whether the node is a provider's.
func (c Config) isWorker() bool { return c.token().Worker }

// newScaling returns nil for a node with no provider. It starts no worker.
func (c Config) newScaling() (*fleet.Scaling, error) {
	s := c.Scaling.or(Scaling{Policy: defaultPolicy, MinNodes: 1, SpareNodes: new(0), ProviderTimeout: defaultTimeout, KubernetesStatefulSet: defaultSet})
	switch {
	case s.Provider == noProvider, c.Scaling == Scaling{}, c.Scaling == Scaling{Policy: noPolicy}:
		return nil, nil
	case s.Provider == "":
		return nil, misconfigured("a site can scale only with a provider of nodes: add --provider local, exec or kubernetes")
	case c.isWorker():
		return nil, misconfigured("the token is for a provider's worker, which cannot have a provider itself: leave out --provider")
	case s.MaxNodes < 1 || s.MaxNodes > mostNodesInSite:
		return nil, misconfigured("a provider needs a limit: give --max-nodes, from 1 to %d, as the most nodes that the whole site may have", mostNodesInSite)
	case s.MinNodes < 1 || *s.SpareNodes < 0 || *s.SpareNodes > s.MaxNodes-s.MinNodes:
		return nil, misconfigured("--min-nodes %d and --spare-nodes %d do not fit in --max-nodes %d: lower them, or raise it", s.MinNodes, *s.SpareNodes, s.MaxNodes)
	case s.ProviderTimeout < 0:
		return nil, misconfigured("--provider-timeout cannot be negative")
	}
	source, err := c.newProvider(s)
	if errors.Is(err, provider.ErrKubernetesURL) {
		return nil, configError{err}
	} else if err != nil {
		return nil, err
	}
	limits := scaling.Limits{MinNodes: s.MinNodes, MaxNodes: s.MaxNodes, NodeCores: c.CPU, NodeMemory: float64(c.Memory / 2), Boot: source.Traits().Boot}
	newPolicy := func() (scaling.Policy, error) {
		if s.Policy == noPolicy {
			return fleet.Steady(s.MinNodes), nil
		}
		return scaling.NewPolicy(s.Policy, limits)
	}
	if _, err := newPolicy(); err != nil {
		return nil, configError{err}
	}
	return &fleet.Scaling{
		Provider: source, Policy: s.Policy, MinNodes: s.MinNodes, MaxNodes: s.MaxNodes, SpareNodes: *s.SpareNodes, Timeout: s.ProviderTimeout,
		NewPolicy: func() scaling.Policy {
			policy, _ := newPolicy() // It has worked once.
			return policy
		},
	}, nil
}

func (c Config) newProvider(s Scaling) (provider.Provider, error) {
	switch s.Provider {
	case provider.LocalName:
		program, err := os.Executable()
		if err != nil {
			return nil, fmt.Errorf("cannot find this program, to start workers with (%w): use --provider exec", err)
		}
		number := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
		flags, env := c.inherited()
		return provider.NewLocal(provider.LocalConfig{Program: program, Dir: filepath.Join(c.dataDir(), "workers"), Log: c.Log, Env: env, Flags: append(flags,
			"--cpu", number(c.CPU), "--memory", number(float64(c.Memory)), "--files", c.Files, "--shedder", c.Shedder, "--floor", number(*c.Floor),
		)}), nil
	case "exec":
		if s.ProviderStart == "" || s.ProviderStop == "" {
			return nil, misconfigured("--provider exec needs two commands: give --provider-start and --provider-stop")
		}
		return provider.NewExec(s.ProviderStart, s.ProviderStop, provider.Size{CPU: c.CPU, Memory: c.Memory}), nil
	case "kubernetes":
		return provider.NewKubernetes(provider.KubernetesConfig{
			StatefulSet: s.KubernetesStatefulSet, Namespace: s.KubernetesNamespace, API: s.KubernetesAPI, Account: s.KubernetesAccount,
		})
	}
	return nil, misconfigured("there is no provider %q: use local, exec, kubernetes or none", s.Provider)
}

func (n *Node) startFleet(b backend, settings *fleet.Scaling, tracer trace.Tracer) (*fleet.Fleet, error) {
	config := fleet.Config{
		Site: n.config.Site, Node: b.node, Catalog: b.catalog, Members: members{b.federation, b.catalog}, Work: b.Site,
		Siblings: n.host.Service("fleet"), Scaling: settings, Tracer: tracer, Log: n.config.Log,
	}
	if n.config.isWorker() {
		config.Abandon = n.giveUp
	}
	f, err := fleet.Start(config)
	if err == nil {
		n.onClose(f.Close)
	}
	return f, err
}

// members is the federation as a fleet sees it.
type members struct {
	*federation.Federation
	catalog *storage.Catalog
}

func (m members) Workers() map[string]string { return federation.Workers(m.catalog) }

func (m members) Lasting(node string) bool { return federation.Lasting(m.catalog, node) }
